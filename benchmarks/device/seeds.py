"""With the flag that docs/scaling.md names, a seed gives the same weights in two processes.

Each is this module, run as a program.
"""

import os
import pathlib
import subprocess
import sys

import jax

from benchmarks import jobs
from benchmarks.bench import Bench
from benchmarks.device import machine
from benchmarks.timing import Entry
from ppvae_jax.runtime import files
from ppvae_jax.runtime import mesh as meshes

_DETERMINISTIC = "--xla_gpu_deterministic_ops=true"


def same_seed(folder: pathlib.Path) -> Entry:
    environment = {
        **os.environ,
        "XLA_FLAGS": f"{os.environ.get('XLA_FLAGS', '')} {_DETERMINISTIC}".strip(),
        "JAX_ENABLE_COMPILATION_CACHE": "false",  # The second must choose its own kernels.
    }
    command = [sys.executable, "-m", __name__, str(folder)]
    first, second = (subprocess.check_output(command, env=environment, text=True) for _ in range(2))
    return {"passed": first == second, "first": first.strip(), "second": second.strip()}


def _weights(folder: pathlib.Path) -> str:
    """A fingerprint of the weights after two steps of the shipped recipe."""
    bench = Bench(folder, quick=machine.is_cpu())
    _, job = bench.pretraining(bench.config())
    state, _ = next(jobs.programs(job, meshes.make_mesh(), steps=2))
    return files.fingerprint(jax.device_get(state.params))


if __name__ == "__main__":
    print(_weights(pathlib.Path(sys.argv[1])))
