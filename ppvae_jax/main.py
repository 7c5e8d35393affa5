"""Runs one experiment: backbone, plugins, samples, scores and report.

python -m ppvae_jax.main --config=configs/yelp.py [--workdir=DIR] [--config.KEY=VALUE ...]

The configs/ are shipped, and work from any folder. ppvae_jax/config.py lists every key.
"""

import itertools
import pathlib
import re
import sys
from collections.abc import Iterator

from absl import app, flags
from ml_collections import ConfigDict, config_flags

from ppvae_jax.config import locate
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import garbage, signals

_CONFIG = config_flags.DEFINE_config_file("config", None, "A file such as configs/yelp.py.")
_WORKDIR = flags.DEFINE_string("workdir", None, "A folder or gs:// path. Default: runs/CONFIG.")
_DISTRIBUTED = flags.DEFINE_bool(
    "distributed", False, "Join the other hosts of a pod or Slurm job."
)
_COORDINATOR = flags.DEFINE_string("coordinator", None, "HOST:PORT of process 0, to join by hand.")
_PROCESSES = flags.DEFINE_integer("num_processes", None, "With --coordinator.", lower_bound=1)
_PROCESS_ID = flags.DEFINE_integer("process_id", None, "With --coordinator.", lower_bound=0)


def main() -> None:
    garbage.collect_rarely()
    with signals.exiting():  # These take seconds to import.
        from ppvae_jax.experiment.run import run
        from ppvae_jax.runtime import cluster
        from ppvae_jax.runtime.command import command

    with command():
        _parse_flags()
        if _DISTRIBUTED.value or _COORDINATOR.value:
            cluster.join(_COORDINATOR.value, _PROCESSES.value, _PROCESS_ID.value)
    # Anew, since joining a cluster puts JAX's SIGTERM handler in place of ours.
    with cluster.leaving_on_failure(), command():
        run(_CONFIG.value, _WORKDIR.value or f"runs/{_config_path().stem}")


def _parse_flags() -> None:
    app.define_help_flags()
    try:
        _, *extra = flags.FLAGS(list(_with_config_located(sys.argv)))
    except Exception as error:  # A config is a program, and may raise anything.
        # ml_collections' messages span lines, and a KeyError's comes escaped twice over.
        cause = re.sub(r"(\\+n|\s)+", " ", str(error)).replace("\\", "").replace("''", "'")
        raise UserError(f"Cannot use these flags and this config: {cause}") from error
    if extra or _CONFIG.value is None:
        raise UserError("Usage: python -m ppvae_jax.main --config=FILE [--config.KEY=VALUE ...]")
    if not isinstance(_CONFIG.value, ConfigDict):
        raise UserError(f"{_config_path()} is missing, or is no config. Try configs/yelp.py.")


def _with_config_located(argv: list[str]) -> Iterator[str]:
    for before, word in itertools.pairwise(["", *argv]):
        if word.startswith("--config="):
            yield "--config=" + locate(word.removeprefix("--config="))
        else:
            yield locate(word) if before == "--config" else word


def _config_path() -> pathlib.Path:
    return pathlib.Path(config_flags.get_config_filename(flags.FLAGS["config"]))


if __name__ == "__main__":
    main()
