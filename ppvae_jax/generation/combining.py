"""Texts that meet several conditions, from plugins that were trained apart.

A `Goal` makes one score of their gates. Rewriting moves latents uphill on it too.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.words import MAX_CHARACTERS
from ppvae_jax.plugins.stack import Stack
from ppvae_jax.storage.condition import Condition


class Goal(NamedTuple):
    plugins: Stack
    sign_K: Any  # 1 for a condition to meet, and -1 for one to avoid.
    words_Kx2: Any  # The fewest and the most words of a text that has the right length for each.
    strictness: Any = 1.0  # The share of each gate's margin that a latent must reach.

    @classmethod
    def of(cls, wanted: Sequence[Condition], unwanted: Sequence[Condition] = ()) -> "Goal":
        always, never = (0, MAX_CHARACTERS), (1, 0)
        lengths = [c.lengths or always for c in wanted] + [c.lengths or never for c in unwanted]
        sign_K = np.array([1] * len(wanted) + [-1] * len(unwanted), "f")
        plugins = Stack.of([each.plugin for each in (*wanted, *unwanted)])
        return cls(plugins, sign_K, np.array(lengths, "i"))

    def score(self, z_NxZ: jax.Array) -> jax.Array:
        """Above 0 for each latent [N] that meets every gate."""
        bar_K = self.strictness * jnp.maximum(self.plugins.margin_K, 0)
        return jnp.min(self.sign_K[:, None] * self.plugins.scores(z_NxZ) - bar_K[:, None], axis=0)

    def fits(self, length: int) -> bool:
        """A gate only guesses at a text's length, which can be counted."""
        least_K, most_K = self.words_Kx2.T
        return bool(np.all(((least_K <= length) & (length <= most_K)) == (self.sign_K > 0)))

    def push(self, z_NxZ: jax.Array, distance_N: jax.Array) -> jax.Array:
        """Moves each latent so far, in a few steps. Each is up the gate that it meets least."""
        step_Nx1 = distance_N[..., None] * z_NxZ.shape[1] ** 0.5 / tuning.PUSH_STEPS

        def climb(_: jax.Array, z_NxZ: jax.Array) -> jax.Array:
            slope_NxZ = jax.grad(lambda z: self._replace(strictness=1.0).score(z).sum())(z_NxZ)
            length_Nx1 = jnp.linalg.norm(slope_NxZ, axis=1, keepdims=True)
            return z_NxZ + step_Nx1 * slope_NxZ / (length_Nx1 + 1e-9)

        return jax.lax.fori_loop(0, tuning.PUSH_STEPS, climb, z_NxZ)


class Combination(flax.struct.PyTreeNode):
    """A `Source` of one condition, which is that its goal holds."""

    goal: Goal
    centre_Z: Any  # Of the corpus's latents.
    noise: Any
    gated = True

    @classmethod
    def of(cls, backbone: Backbone, goal: Goal, prior: Condition, variety: float) -> "Combination":
        """The plugins' own noise would add up, so only that of the `prior` is used."""
        stack = goal.plugins.replace(noise_K=0 * goal.sign_K, variety=np.float32(variety))
        noise = tuning.COMBINED_NOISE * variety * prior.plugin.sampling.noise
        return cls(goal._replace(plugins=stack), backbone.summary.pool_PxZ.mean(axis=0), noise)

    def sample(self, _: jax.Array, key: jax.Array, count: int) -> jax.Array:
        """Each plugin adds how its latent differs from the centre. The gates mend what clashes."""
        plugins, wanted_K = self.goal.plugins, self.goal.sign_K > 0
        wanted = wanted_K.sum()
        keys = jax.random.split(key, 1 + len(wanted_K))
        each = jax.vmap(plugins.sample, (0, 0, None))(jnp.arange(len(wanted_K)), keys[1:], count)
        # Each plugin's latent holds the centre, and the sum should hold it only once.
        spare = plugins.scale_K @ wanted_K * (1 - 1 / jnp.maximum(wanted, 1))
        sum_NxZ = each.sum(axis=0, where=wanted_K[:, None, None]) - spare * self.centre_Z
        noise_NxZ = self.noise * jax.random.normal(keys[0], sum_NxZ.shape)
        least = jnp.where(wanted_K.all(), tuning.COMBINED_DISTANCE, tuning.EXCLUDING_DISTANCE)
        distance = jnp.maximum(least, tuning.COMBINED_DISTANCE * (wanted - 1))
        return self.goal.push(tuning.COMBINED_SHARE * sum_NxZ + noise_NxZ, distance)

    def verdict(self, _: jax.Array, v_NxZ: jax.Array) -> jax.Array:
        return self.goal.score(v_NxZ)
