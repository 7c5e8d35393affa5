"""A trained plugin, and how it is sampled. It holds no text: a `Condition` has that.

Shapes: N latents of the backbone's size Z.
"""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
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
    def of(cls, settings: ConfigDict) -> "Sampling":
        """The values that a `config.ours.sampling` has for these fields."""
        return cls(**{key: settings[key] for key in cls._fields if settings.get(key) is not None})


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
