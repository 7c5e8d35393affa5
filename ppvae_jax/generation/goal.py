"""Conditions to meet and to avoid, as one `Gate`, and a way uphill on its score.

Combining and rewriting both move latents with it, decode them, and keep what it still accepts.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.plugins.gated import GatedPlugin


@dataclasses.dataclass(frozen=True)
class Goal:
    wanted: Sequence[GatedPlugin]
    unwanted: Sequence[GatedPlugin] = ()
    strictness: float = 0.0  # The share of its own margin that each gate must reach.
    margin: float = 0.0

    def score(self, z_NxZ: np.ndarray) -> np.ndarray:
        """The log-odds [N] of the condition that each latent meets least: above 0 if all hold."""
        return self._scores(z_NxZ, self.strictness).min(axis=0)

    def fits(self, length: int) -> bool:
        """A gate only guesses at a text's length, which can be counted."""
        ranges = ((p.lengths, sign > 0) for p, sign in self._signed if p.lengths)
        return all((least <= length <= most) == wanted for (least, most), wanted in ranges)

    def push(self, z_NxZ: np.ndarray, distance: np.ndarray | float) -> np.ndarray:
        """Moves each latent so far, in a few steps. Each is up the gate that it meets least."""
        step_Nx1 = np.reshape(distance, (-1, 1)) * np.sqrt(z_NxZ.shape[1]) / tuning.PUSH_STEPS
        for _ in range(tuning.PUSH_STEPS):
            slope_KxNxZ = np.stack([sign * plugin.slope(z_NxZ) for plugin, sign in self._signed])
            slope_NxZ = slope_KxNxZ[self._scores(z_NxZ, 1.0).argmin(axis=0), np.arange(len(z_NxZ))]
            slope_NxZ /= np.linalg.norm(slope_NxZ, axis=1, keepdims=True) + 1e-9
            z_NxZ = (z_NxZ + step_Nx1 * slope_NxZ).astype(np.float32)
        return z_NxZ

    @property
    def _signed(self) -> list[tuple[GatedPlugin, int]]:
        return [(p, 1) for p in self.wanted] + [(p, -1) for p in self.unwanted]

    def _scores(self, z_NxZ: np.ndarray, strictness: float) -> np.ndarray:
        """By how much [K, N] each gate is on the right side, beyond its margin."""
        return np.stack(
            [sign * p.score(z_NxZ) - strictness * max(p.margin, 0) for p, sign in self._signed]
        )
