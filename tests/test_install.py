"""What an installed package must do outside a checkout. `.ci/install` tries a real one."""

import pathlib
import subprocess
import sys
import tomllib

import pytest
import yaml
from absl import flags
from absl.testing import flagsaver

from ppvae_jax import config as configs
from ppvae_jax import main
from ppvae_jax.errors import UserError
from tests import tiny

_IMPORTS = """
import contextlib, sys
before = set(sys.modules)
with contextlib.suppress(SystemExit):
    {}
print(*{{name.split(".")[0] for name in set(sys.modules) - before}} - sys.stdlib_module_names)
"""


@pytest.mark.parametrize(
    "code",
    [
        "import ppvae_jax",
        "from ppvae_jax.tools.cli import main; main(['--help'])",
        "from ppvae_jax.tools.cli import main; main(['generate', '--help'])",
    ],
)
def test_import_and_help_load_no_large_library(code):
    command = [sys.executable, "-c", _IMPORTS.format(code)]
    output = subprocess.check_output(command, cwd=tiny.ROOT, text=True)
    assert set(output.splitlines()[-1].split()) == {"lazy_loader", "ppvae_jax"}


@pytest.mark.parametrize("words", [["--config=configs/news.py"], ["--config", "./configs/news.py"]])
def test_the_main_job_finds_a_shipped_config_from_any_folder(words, tmp_path, monkeypatch):
    runs = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ppvae_jax.experiment.run.run", lambda *arguments: runs.append(arguments))
    monkeypatch.setattr(sys, "argv", ["main", *words, "--config.samples=7"])
    with flagsaver.flagsaver():
        main.main()
    flags.FLAGS.unparse_flags()
    ((config, workdir),) = runs
    assert (config.data.name, config.samples, workdir) == ("news", 7, "runs/news")


def test_a_users_config_comes_before_the_shipped_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pathlib.Path("configs").mkdir()
    pathlib.Path("configs/yelp.py").write_text("def get_config(): return 'mine'")
    assert configs.load("configs/yelp.py") == "mine"
    assert configs.load("configs/news.py").data.name == "news"
    with pytest.raises(UserError, match="a config's file"):
        configs.load("main.py")  # The package has one, but it is no config.


def test_the_citation_has_the_packages_version():
    project = tomllib.loads((tiny.ROOT / "pyproject.toml").read_text())["project"]
    assert yaml.safe_load((tiny.ROOT / "CITATION.cff").read_text())["version"] == project["version"]
