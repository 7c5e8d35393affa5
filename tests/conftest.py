"""A made-up corpus in the Yelp layout, and one tiny run on it that many tests look at."""

import os
import pathlib
import shutil

import jax
import pytest

from tests import tiny

jax.config.update("jax_num_cpu_devices", 8)
# Tiny programs take far longer to optimise than to run. The variable reaches child processes.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Shared by this process and its children, and kept out of the home folder."""
    folder = os.environ.setdefault(
        "JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled"))
    )
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


@pytest.fixture(scope="session")
def config_file(tmp_path_factory) -> pathlib.Path:
    return tiny.write_experiment(tmp_path_factory.mktemp("experiment"))


@pytest.fixture(scope="session")
def finished(config_file, tmp_path_factory):
    """The tiny experiment, run once by the real command on one device. Not to be changed."""
    workdir = tmp_path_factory.mktemp("finished") / "a run, née 1"
    done = tiny.main(config_file, workdir)
    assert done.returncode == 0, done.stderr
    return tiny.Finished(workdir, done.stdout, done.stderr)


@pytest.fixture
def workdir(finished, tmp_path) -> pathlib.Path:
    """A copy of the finished run."""
    return pathlib.Path(shutil.copytree(finished.workdir, tmp_path / "run"))
