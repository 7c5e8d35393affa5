"""The device mesh, and how arrays lie on it.

Batches are split over both axes. Parameters and optimizer state are split over `fsdp` alone.
"""

import contextlib
import functools
import operator
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import mesh_utils, multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from ppvae_jax.errors import UserError
from ppvae_jax.runtime.environment import cores

AXES = ("data", "fsdp")
_MOST_CORES = 8  # That become devices. Each holds a copy of the backbone.


def make_mesh(fsdp: int = 1, devices: list[jax.Device] | None = None) -> Mesh:
    """A mesh of `devices`, or else of `jax.default_device` if one is set, or else of all hosts'."""
    if devices is None:
        _cores_are_devices()
        default = jax.config.values["jax_default_device"]  # A device, a platform's name, or None.
        devices = [default] if isinstance(default, jax.Device) else jax.devices(default)
    if len(devices) % fsdp:
        raise UserError(f"mesh.fsdp is {fsdp}, which does not divide the {len(devices)} device(s).")
    # Not `jax.make_mesh`: it refuses the GPUs of several nodes, and on some TPUs an `fsdp` that is
    # not a whole side of the pod.
    shape = len(devices) // fsdp, fsdp
    grid = mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    return Mesh(grid, AXES, (AxisType.Auto,) * 2)


def training_mesh(fsdp: int = 1) -> Mesh:
    """For one large model. It leaves a CPU whole, where each core would repeat the update."""
    return make_mesh(fsdp, jax.devices()[:1] if _cores_are_devices() else None)


@functools.cache
def _cores_are_devices() -> bool:
    """Makes each CPU core a device, unless JAX has started or been told how many there are.

    Plugins and decoding are many small operations, which XLA spreads badly over threads. With a
    device for each core, each runs a share of its own and none waits.
    """
    told = jax.config.values["jax_num_cpu_devices"] > 0
    flagged = "device_count" in os.environ.get("XLA_FLAGS", "")
    if told or flagged or jax.distributed.is_initialized():
        return False
    try:
        jax.config.update("jax_num_cpu_devices", min(cores(), _MOST_CORES))
    except RuntimeError:
        return False
    return jax.default_backend() == "cpu"


def is_cpu(mesh: Mesh) -> bool:
    return mesh.devices.flat[0].platform == "cpu"


def compute_dtype(mesh: Mesh, precision: str = "auto") -> Any:
    """What the backbone's layers compute in. `auto` is bfloat16 on anything but a CPU."""
    if precision == "auto":
        precision = "float32" if is_cpu(mesh) else "bfloat16"
    return jnp.dtype(precision)


def products_in(precision: str) -> contextlib.AbstractContextManager:
    """Unless it is told not to, an accelerator rounds float32 matrices before it multiplies."""
    exact = precision == "float32"
    return jax.default_matmul_precision("highest") if exact else contextlib.nullcontext()


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def split(mesh: Mesh, axis: int = 0) -> NamedSharding:
    """Splits one axis over all the devices."""
    return NamedSharding(mesh, PartitionSpec(*[None] * axis, AXES))


def fully_sharded(mesh: Mesh, shape: tuple[int, ...]) -> NamedSharding:
    """Splits a matrix over `fsdp`, along the first axis that divides. Vectors stay whole."""
    axes = [axis for axis, size in enumerate(shape) if size % mesh.shape["fsdp"] == 0]
    if len(shape) < 2 or not axes:
        return replicated(mesh)
    return NamedSharding(mesh, PartitionSpec(*[None] * axes[0], "fsdp"))


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def pad_rows(array: np.ndarray, rows: int, value: int = 0) -> np.ndarray:
    """Lengthens the first axis to `rows`, so that it splits evenly or fits a compiled shape."""
    widths = [(0, rows - len(array))] + [(0, 0)] * (array.ndim - 1)
    return np.pad(array, widths, constant_values=value)


def abstract(tree: Any, sharding: NamedSharding) -> Any:
    """The shapes that `to_devices` would give, for compiling ahead of time."""
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


def to_devices(tree: Any, sharding: NamedSharding) -> Any:
    """Lays out arrays of which every host has the same copy. Each sends only its own share."""

    def put(leaf: Any) -> jax.Array:
        array = np.asarray(leaf)
        return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])

    return jax.tree.map(put, tree)


def to_host(tree: Any) -> Any:
    """Gathers sharded arrays into NumPy arrays, whole on every host."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)


def map_rows(function: Any, mesh: Mesh, rows: int, shared: Any, *arrays: np.ndarray) -> Any:
    """`function(shared, *arrays)` on each device, for its own share of the arrays' rows.

    A device gets `rows` at a time: the real ones first, and then zeros. So one compiled program
    serves any number, and a loop within it runs on each device for as long as that needs.
    """
    results = []
    for start in range(0, max(len(arrays[0]), 1), rows * mesh.size):
        index_N = np.arange(start, min(start + rows * mesh.size, len(arrays[0])))
        place_N, device_N = np.divmod(index_N - start, mesh.size)
        row_N = device_N * rows + place_N  # Dealt out in turn, so that the devices get as many.
        batch = []
        for array in arrays:
            batch.append(np.zeros((rows * mesh.size, *array.shape[1:]), array.dtype))
            batch[-1][row_N] = array[index_N]
        result = on_each_device(function, mesh, shared, *to_devices(batch, split(mesh)))
        results.append(jax.tree.map(operator.itemgetter(row_N), to_host(result)))
    return jax.tree.map(lambda *parts: np.concat(parts), *results)


@functools.partial(jax.jit, static_argnames=("function", "mesh"))
def on_each_device(function: Any, mesh: Mesh, shared: Any, *batch: jax.Array) -> Any:
    """The program behind `map_rows`."""
    each = PartitionSpec(AXES)
    specs: Any = dict(in_specs=(PartitionSpec(), *[each] * len(batch)), out_specs=each)
    return jax.shard_map(function, mesh=mesh, check_vma=False, **specs)(shared, *batch)
