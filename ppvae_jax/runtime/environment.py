"""The hardware and the versions that a figure was measured with."""

import importlib.metadata
import os
import pathlib
import platform
import re
from typing import Any

import jax

_PACKAGES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint")
_VECTOR_INSTRUCTIONS = r"\b(?:avx|amx|asimd|sve|bf16)\w*"  # Of x86 and of Arm, as Linux names them.


def environment() -> dict[str, Any]:
    info = pathlib.Path("/proc/cpuinfo")  # On Linux, `platform` knows only the architecture.
    processor = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.*)", processor)
    return {
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "hosts": jax.process_count(),
        "processor": name[1] if name else platform.processor(),
        "instructions": " ".join(sorted(set(re.findall(_VECTOR_INSTRUCTIONS, processor)))),
        "cores": cores(),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{package: importlib.metadata.version(package) for package in _PACKAGES},
    }


def cores() -> int:
    """Those that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
