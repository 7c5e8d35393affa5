"""What the training loop needs to know of a model, and the compiled program that it runs."""

import dataclasses
import operator
from collections.abc import Callable
from typing import Any, Self

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding
from jax.tree_util import Partial

from ppvae_jax.runtime import mesh as meshes


@flax.struct.dataclass
class State:
    """Of a job with one model and one optimizer. Any other pytree will do as well."""

    step: jax.Array
    key: jax.Array
    params: Any
    optimizer: Any

    def updated(self, grads: Any, rule: optax.GradientTransformation) -> Self:
        """The state one step later."""
        updates, optimizer = rule.update(grads, self.optimizer, self.params)
        params = optax.apply_updates(self.params, updates)
        return dataclasses.replace(self, step=self.step + 1, params=params, optimizer=optimizer)


@dataclasses.dataclass(frozen=True)
class Batches:
    """A job's input, in two halves so that each host reads only its own share."""

    index: Callable[[int], np.ndarray]  # From a step to the items of its batch, [B, ...].
    read: Callable[[np.ndarray], np.ndarray]  # From items to their data. Item -1 is padding.


@dataclasses.dataclass(frozen=True)
class Job:
    """A training run. The arrays bound in its `Partial`s are arguments, not compiled constants."""

    name: str
    init: Partial  # () -> state
    step: Partial  # (state, batch or None) -> state, metrics
    steps: int
    log_every: int  # So many steps run as one program. Between two such, the loop can stop.
    batches: Batches | None = None
    sharding: Callable[[Mesh, tuple[int, ...]], NamedSharding] = meshes.fully_sharded
    evaluate: Callable[[Any], dict[str, float]] | None = None  # state -> "dev_loss" and more
    eval_every: int = 0
    patience: float = np.inf  # With checkpoints, it stops so many steps after the best on dev.
    lowest_loss: float = -np.inf  # Below it, training has diverged though all is still finite.
    remedy: str = "Try a lower learning rate."  # For when it has.
    describe: Callable[[dict[str, np.ndarray]], dict[str, float]] = lambda metrics: {
        name: float(value) for name, value in metrics.items()
    }

    def abstract_state(self, mesh: Mesh) -> Any:
        """The state's shapes and shardings, with nothing allocated."""
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=self.sharding(mesh, x.shape)),
            jax.eval_shape(operator.call, self.init),
        )

    def initial_state(self, mesh: Mesh) -> Any:
        """Made in shards, so that no device ever holds all of it."""
        shardings = jax.tree.map(lambda x: x.sharding, self.abstract_state(mesh))
        init = meshes.to_devices(self.init, meshes.replicated(mesh))
        return jax.jit(operator.call, out_shardings=shardings)(init)

    def batches_from(self, mesh: Mesh, step: int) -> jax.Array | None:
        """The batches of `log_every` steps, [log_every, B, ...], split over the devices along B."""
        if self.batches is None:
            return None
        read = self.batches.read
        index = self._index(self.batches, mesh, step)
        shape = index.shape + read(np.full(1, -1)).shape[1:]

        def read_share(share: Any) -> np.ndarray:
            return read(index[share[:2]])

        return jax.make_array_from_callback(shape, meshes.split(mesh, axis=1), read_share)

    def trace(self, mesh: Mesh) -> jax.stages.Traced:
        """`advance` for this job. It needs only shapes, so `mesh` may be of absent hardware."""
        state, whole = self.abstract_state(mesh), meshes.replicated(mesh)
        batches = None
        if self.batches:
            padding = self.batches.read(np.full_like(self._index(self.batches, mesh, 0), -1))
            batches = meshes.abstract(padding, meshes.split(mesh, axis=1))
        shardings = jax.tree.map(lambda x: x.sharding, state)
        jitted = jax.jit(advance, donate_argnames="state", out_shardings=(shardings, whole))
        step, count = meshes.abstract((self.step, np.int32(0)), whole)
        return jitted.trace(step, state, batches, count)

    def compiled(self, mesh: Mesh) -> Callable[[Any, Any, int], tuple[Any, Any]]:
        """`advance` from a state, batches and a count. Ahead of time, so it compiles only once."""
        program = self.trace(mesh).lower().compile()
        whole = meshes.replicated(mesh)
        step = meshes.to_devices(self.step, whole)
        return lambda state, batches, count: program(
            step, state, batches, meshes.to_devices(np.int32(count), whole)
        )

    def _index(self, batches: Batches, mesh: Mesh, step: int) -> np.ndarray:
        indices = [batches.index(step + i) for i in range(self.log_every)]
        rows = meshes.round_up(len(indices[0]), mesh.size)
        return np.stack([meshes.pad_rows(index, rows, -1) for index in indices])


def advance(step: Partial, state: Any, batches: Any, count: jax.Array) -> tuple[Any, Any]:
    """Takes `count` steps. Returns the new state and the steps' mean metrics."""
    step_once = jax.jit(lambda state, i: step(state, jax.tree.map(lambda x: x[i], batches)))

    def body(i: jax.Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        state, metrics = step_once(carry[0], i)
        return state, jax.tree.map(lambda mean, x: mean + x / count, carry[1], metrics)

    first = jnp.int32(0)  # Of the very type that the loop passes, or `step` is traced twice.
    zeros = jax.tree.map(jnp.zeros_like, step_once.eval_shape(state, first)[1])
    return jax.lax.fori_loop(first, count, body, (state, zeros))
