"""What a kind of plugin is to the training loop: a `Trainer`, and its `State`.

Shapes: N latents of the backbone's size Z.
"""

from typing import Any, NamedTuple, Protocol, Self

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from ppvae_jax.plugins.plugin import Plugin


class Spec(NamedTuple):
    """All that differs between plugins. Their examples lie in one flat array, task by task."""

    key: jax.Array
    beta: jax.Array
    gamma: jax.Array
    start: jax.Array  # This condition's examples are `size` rows from `start`,
    size: jax.Array
    task_start: jax.Array  # within those of its whole task.
    task_size: jax.Array

    def positives(self, key: jax.Array, batch: int) -> jax.Array:
        """Rows [batch] of this condition's examples, drawn with replacement."""
        return self.start + jax.random.randint(key, (batch,), 0, self.size)

    def negatives(self, key: jax.Array, batch: int) -> jax.Array:
        """Equation 4: Y'_i = Y - Y_i. Rows [batch] of the task that are not this condition's.

        A condition that is alone in its task gets arbitrary rows, but its gamma is 0.
        """
        row = self.task_start + jax.random.randint(key, (batch,), 0, self.task_size - self.size)
        return jnp.where(row < self.start, row, row + self.size)


@flax.struct.dataclass
class State:
    """Of one plugin in training. Under `jax.vmap`, every array has a first axis of k."""

    step: jax.Array
    spec: Spec
    params: Any
    optimizer: optax.OptState

    @classmethod
    def start(cls, spec: Spec, module: nn.Module, rule: optax.GradientTransformation) -> "State":
        key, init_key = jax.random.split(spec.key)
        params = module.init(init_key, jnp.zeros(module.global_size))
        return cls(jnp.int32(0), spec._replace(key=key), params, rule.init(params))

    def updated(self, grads: Any, rule: optax.GradientTransformation) -> "State":
        updates, optimizer = rule.update(grads, self.optimizer)
        return State(self.step + 1, self.spec, optax.apply_updates(self.params, updates), optimizer)


class Trainer(Protocol):
    """The pure functions that train one plugin. Equal trainers share one compiled step."""

    @classmethod
    def of(cls, settings: ConfigDict, global_size: int, rivals: int) -> Self:
        """A condition's rivals are the other conditions of its task."""

    def init(self, spec: Spec) -> State: ...

    def step(
        self, latents_NxZ: jax.Array, pool_PxZ: jax.Array, state: State
    ) -> tuple[State, dict[str, jax.Array]]:
        """`state.spec` says which of the latents are its examples. The pool's have no label."""

    @staticmethod
    def plugin(params: Any, examples_NxZ: np.ndarray, rivals: int, settings: ConfigDict) -> Plugin:
        """The trained plugin."""
