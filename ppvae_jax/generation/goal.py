"""Conditions to meet and to avoid, as one score, and a way uphill on it.

Combining and rewriting both move latents with it, decode them, and keep what it still accepts.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax import tuning
from ppvae_jax.data.examples import MAX_CHARACTERS
from ppvae_jax.plugins.stack import Stack
from ppvae_jax.storage.condition import Condition


class Goal(NamedTuple):
    plugins: Stack
    sign_K: Any  # 1 for a condition to meet, and -1 for one to avoid.
    words_Kx2: Any  # The fewest and the most words of a text that has the right length for each.

    @classmethod
    def of(cls, wanted: Sequence[Condition], unwanted: Sequence[Condition] = ()) -> "Goal":
        always, never = (0, MAX_CHARACTERS), (1, 0)
        lengths = [c.lengths or always for c in wanted] + [c.lengths or never for c in unwanted]
        sign_K = np.array([1] * len(wanted) + [-1] * len(unwanted), "f")
        return cls(
            Stack.of([each.plugin for each in (*wanted, *unwanted)]), sign_K, np.array(lengths, "i")
        )

    def score(self, z_NxZ: jax.Array, strictness: Any) -> jax.Array:
        """Above 0 for each latent [N] that meets every gate by this share of the gate's margin."""
        bar_K = strictness * jnp.maximum(self.plugins.margin_K, 0)
        return jnp.min(self.sign_K[:, None] * self.plugins.scores(z_NxZ) - bar_K[:, None], axis=0)

    def fits(self, length: int) -> bool:
        """A gate only guesses at a text's length, which can be counted."""
        least_K, most_K = self.words_Kx2.T
        return bool(np.all(((least_K <= length) & (length <= most_K)) == (self.sign_K > 0)))

    def push(self, z_NxZ: jax.Array, distance_N: jax.Array) -> jax.Array:
        """Moves each latent so far, in a few steps. Each is up the gate that it meets least."""
        step_Nx1 = distance_N[..., None] * z_NxZ.shape[1] ** 0.5 / tuning.PUSH_STEPS

        def climb(_: jax.Array, z_NxZ: jax.Array) -> jax.Array:
            slope_NxZ = jax.grad(lambda z: self.score(z, 1.0).sum())(z_NxZ)
            length_Nx1 = jnp.linalg.norm(slope_NxZ, axis=1, keepdims=True)
            return z_NxZ + step_Nx1 * slope_NxZ / (length_Nx1 + 1e-9)

        return jax.lax.fori_loop(0, tuning.PUSH_STEPS, climb, z_NxZ)
