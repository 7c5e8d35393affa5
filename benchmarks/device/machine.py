"""What JAX finds here, and how much of its memory a check took."""

import pathlib
import resource
import sys
from typing import Any

import jax

from ppvae_jax.runtime.environment import environment


def describe(folder: pathlib.Path) -> dict[str, Any]:
    return {"platform": jax.default_backend(), "environment": environment()}


def is_cpu() -> bool:
    return jax.default_backend() == "cpu"


def peak_mib() -> float:
    """The most that this process has held on any one device. On a CPU, in the host's memory."""
    if is_cpu():
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak / (2**20 if sys.platform == "darwin" else 2**10)
    return max(device.memory_stats()["peak_bytes_in_use"] for device in jax.devices()) / 2**20
