"""Several hosts as one job. With one host, everything here does the obvious thing."""

import contextlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from ppvae_jax.errors import UserError
from ppvae_jax.runtime import mesh as meshes

_PARTING_SECONDS = 30.0  # Time for hosts that all fail alike to leave together.


def join(coordinator: str | None, num_processes: int | None, process_id: int | None) -> None:
    """Joins the other hosts. With no coordinator, JAX finds them itself on a TPU pod or Slurm."""
    numbered = process_id in range(num_processes or 0)
    if coordinator is not None and not (numbered and re.fullmatch(r".+:\d+", coordinator)):
        raise UserError(
            "To join by hand, pass --coordinator=HOST:PORT, --num_processes=N, "
            "and a --process_id from 0 to N - 1."
        )
    # JAX fills the cache from one host only. A program that it loads there and the same one
    # compiled afresh on another can deadlock, and the job waits for the slowest host anyway.
    jax.config.update("jax_enable_compilation_cache", False)
    if coordinator is None:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise UserError(
                f"JAX finds no cluster to join: {error}\n--distributed is for a TPU, or a task of "
                "Slurm's srun. Elsewhere, pass --coordinator, --num_processes and --process_id."
            ) from error
    else:
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,
        )


@contextlib.contextmanager
def leaving_on_failure() -> Iterator[None]:
    """Around a command. A host that fails alone soon ends, and with its own exit code.

    At exit, JAX would wait five minutes for the others, who wait for this one, and then abort.
    """
    try:
        yield
    except BaseException as error:
        if jax.distributed.is_initialized():
            code = error.code if isinstance(error, SystemExit) else 1
            timer = threading.Timer(_PARTING_SECONDS, os._exit, [code])
            timer.daemon = True
            timer.start()
        raise


def is_leader() -> bool:
    return jax.process_index() == 0


def gather(value: Any) -> np.ndarray:
    """Every host's value, stacked. It waits for all that the devices have been given to do."""
    return np.asarray(multihost_utils.process_allgather(np.asarray(value)))


class Poll:
    """The highest of the hosts' values, so that all of them take the same decision.

    In a cluster each answer is to the call before, and the first is zeros. The values travel
    between two of the devices' programs, and no host waits for them.
    """

    def __init__(self, mesh: Mesh):
        self._split = meshes.split(mesh)
        self._answer = None
        self._highest = jax.jit(lambda x: x.max(axis=0), out_shardings=meshes.replicated(mesh))

    def __call__(self, *values: float) -> Sequence[float]:
        if jax.process_count() == 1:
            return values
        rows = np.array([values] * self._split.num_devices, np.float32)  # It sends only its own.
        last, self._answer = self._answer, self._highest(meshes.to_devices(rows, self._split))
        return [0.0] * len(values) if last is None else last.tolist()


def on_leader(action: Callable[..., Any], *arguments: Any) -> Any:
    """Runs `action` on one host while the others wait. All get its JSON result or its UserError."""
    if jax.process_count() == 1:
        return action(*arguments)
    multihost_utils.sync_global_devices("on_leader")  # No host is still reading what may change.
    message = b""
    if is_leader():
        try:
            message = json.dumps({"result": action(*arguments)}).encode()
        except UserError as error:
            message = json.dumps({"error": str(error)}).encode()
    padded = np.frombuffer(message.ljust(gather(len(message)).max()), np.uint8)
    outcome = json.loads(np.uint8(multihost_utils.broadcast_one_to_all(padded)).tobytes())
    if "error" in outcome:
        raise UserError(outcome["error"])
    return outcome["result"]
