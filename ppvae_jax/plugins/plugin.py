"""A plugin: its state in training, and how it is then sampled. It holds no text.

Shapes: N latents of the backbone's size Z.
"""

import functools
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from ppvae_jax.runtime import mesh as meshes

_SCORE_BATCH = 1_024  # One shape for any count, so that it is compiled once.


class Sampling(NamedTuple):
    """How a plugin is used. The defaults are the paper's: Equation 6 as it is, decoded once."""

    scale: float = 1.0  # Equation 6's latent is multiplied by this,
    noise: float = 0.0  # and noise with this standard deviation is added.
    drafts: int = 1  # The most texts that are written for each that is kept.
    margin: float = 0.0  # The gate's score above which a draft is kept.
    temperature: float = 0.0  # Of the decoder, unless another is asked for,
    min_p: float = 0.0  # its min-p,
    phrase_bonus: float = 0.0  # its bonus for the corpus's phrases,
    opening_heat: float = 0.0  # and the share by which its first tokens' temperature is higher.

    @classmethod
    def of(cls, settings: ConfigDict, otherwise: "Sampling | None" = None) -> "Sampling":
        """The values that a `config.ours.sampling` has for these fields, or `otherwise` has."""
        given = {key: settings[key] for key in cls._fields if settings.get(key) is not None}
        return (otherwise or cls())._replace(**given)


class Plugin(NamedTuple):
    module: Any  # A `PluginVAE`, or a `GatedVAE`.
    params: Any
    sampling: Sampling = Sampling()

    @property
    def gated(self) -> bool:
        return "gate" in self.params["params"]

    def sample(self, key: jax.Array, count: int) -> np.ndarray:
        """Equation 6 as it is: [count, Z]."""
        return np.asarray(self.module.bind(self.params).sample(key, count))

    def score(self, v_NxZ: np.ndarray) -> np.ndarray:
        """Its gate's log-odds [N] that latents meet its condition."""
        padded = meshes.pad_rows(v_NxZ, meshes.round_up(max(len(v_NxZ), 1), _SCORE_BATCH))
        parts = padded.reshape(-1, _SCORE_BATCH, self.module.global_size)
        return np.concat([_score(self.module, self.params, x) for x in parts])[: len(v_NxZ)]


@functools.partial(jax.jit, static_argnames="module")
def _score(module: Any, params: Any, v_BxZ: jax.Array) -> jax.Array:
    return module.bind(params).score(v_BxZ)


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
    def start(cls, trainer: Any, spec: Spec) -> "State":
        key, init_key = jax.random.split(spec.key)
        params = trainer.module.init(init_key, jnp.zeros(trainer.module.global_size))
        return cls(jnp.int32(0), spec._replace(key=key), params, trainer.optimizer.init(params))

    def updated(self, grads: Any, rule: optax.GradientTransformation) -> "State":
        updates, optimizer = rule.update(grads, self.optimizer)
        return State(self.step + 1, self.spec, optax.apply_updates(self.params, updates), optimizer)
