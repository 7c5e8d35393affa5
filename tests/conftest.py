"""A made-up corpus in the Yelp layout, and one tiny run on it that many tests look at."""

import importlib
import json
import os
import pathlib
import shutil
import signal
import sys

import filelock
import huggingface_hub.constants
import jax
import pytest

from ppvae_jax.runtime import garbage
from tests import tiny, tiny_llama, tiny_lm

garbage.collect_rarely()
# The tests count on eight devices and a CPU's rounding. launch/check_device.sh tests accelerators.
os.environ["JAX_PLATFORMS"] = "cpu"
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)
# Tiny programs take far longer to compile than to run. The variables reach child processes.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
jax.config.update("jax_disable_most_optimizations", True)
if jax.__version_info__ < (0, 11):  # JAX 0.12 lacks the first flag, and would abort on it.
    _FLAGS = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {_FLAGS}".strip()
os.environ["JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES"] = "none"  # Or a key holds the cache's path.
jax.config.update("jax_persistent_cache_enable_xla_caches", "none")
# Under nohup, or in the background, child processes would ignore the signals that tests send.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
# TFDS imports it late. Inside a test's `flagsaver`, the flags that it defines would be deleted.
if sys.platform == "linux":
    importlib.import_module("array_record.python.array_record_data_source")
# These go first, so that the workers end together. The second needs no `finished`.
_SLOWEST = ["experiment", "lm", "api", "bucket", "resume", "sharding", "calls", "plugins"]
_SLOWEST += ["benchmarks", "page", "phrases", "backbone", "beyond", "baselines", "lowering", "cli"]
_SLOWEST += ["english", "program", "llama", "extending", "format", "kill", "published", "serve"]
_SLOWEST += ["saving", "standalone", "served", "table", "limits", "damage", "device"]
_NOT_QUICK = set(_SLOWEST) - {"plugins", "backbone"}  # The method's own are always run.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    rank = {f"test_{name}": place for place, name in enumerate(_SLOWEST)}
    items.sort(key=lambda item: rank.get(item.path.stem, len(rank)))
    for item in items:
        slow = item.path.stem.removeprefix("test_") in _NOT_QUICK
        if not (slow or "finished" in item.fixturenames):
            item.add_marker("quick")


@pytest.fixture(scope="session", autouse=True)
def home(common):
    """So that no test writes into the real one. Its Hugging Face cache is still read."""
    os.environ["HF_HUB_CACHE"] = huggingface_hub.constants.HF_HUB_CACHE
    os.environ["HOME"] = str(common / "home")
    (common / "home").mkdir(exist_ok=True)


@pytest.fixture(scope="session", autouse=True)
def children_lack_torch(tmp_path_factory):
    """As a user's install does. Where it is there, tensorboardX takes seconds to import it."""
    folder = tmp_path_factory.mktemp("path")
    (folder / "torch.py").write_text("raise ImportError")
    paths = str(folder), os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(common):
    """Shared by all workers and their children. An entry that is half written is compiled anew."""
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(common / "compiled"))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    return folder


@pytest.fixture(scope="session")
def common(tmp_path_factory, worker_id) -> pathlib.Path:
    """A folder that all of pytest-xdist's workers see. The first to need a thing makes it there."""
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


@pytest.fixture(scope="session")
def config_file(common) -> pathlib.Path:
    with filelock.FileLock(common / "experiment.lock"):
        if not (common / "experiment").exists():
            tiny.write_experiment(common / "experiment")
    return common / "experiment/tiny.py"


@pytest.fixture(scope="session")
def finished(config_file, common):
    """The tiny experiment, run once by the real command on one device. Not to be changed."""
    workdir, output = common / "a run, née 1", common / "output.json"
    with filelock.FileLock(common / "finished.lock"):
        if not output.exists():
            done = tiny.main(config_file, workdir)
            assert done.returncode == 0, done.stderr
            output.write_text(json.dumps([done.stdout, done.stderr]))
    return tiny.Finished(workdir, *json.loads(output.read_text()))


@pytest.fixture
def workdir(finished, tmp_path) -> pathlib.Path:
    """A copy of the finished run."""
    return pathlib.Path(shutil.copytree(finished.workdir, tmp_path / "run"))


@pytest.fixture
def one_device():
    """As in the finished run. Programs for eight take longer to compile."""
    jax.config.update("jax_default_device", jax.devices()[0])  # For a server's threads too.
    yield
    jax.config.update("jax_default_device", None)


@pytest.fixture
def no_pictures(monkeypatch):
    """A report's take a second or two, and the finished run has drawn them all."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def recombiner(monkeypatch):
    """For `english`. Random weights would write no words."""
    monkeypatch.setattr("ppvae_jax.backbone.english.decoder.Completer", tiny_llama.Recombiner)


@pytest.fixture(scope="session", autouse=True)
def weights(common):
    """Stand-ins for the published models, so that no test fetches those."""
    with filelock.FileLock(common / "weights.lock"):
        if not (common / "weights").exists():
            tiny_lm.write(common / "weights")
            tiny_llama.write(common / "weights")
    os.environ["PPVAE_WEIGHTS"] = str(common / "weights")
    return common / "weights"
