"""What a baseline leaves for each condition."""

import dataclasses
from collections.abc import Callable

import numpy as np

from ppvae_jax.backbone.protocols import Batch
from ppvae_jax.backbone.scratch.kind import Autoencoder


@dataclasses.dataclass(frozen=True)
class Writer:
    """A backbone with weights of its own, and the way from N(0, 1) to its decoder's latents."""

    backbone: Autoencoder
    latent_size: int
    to_latents: Callable[[np.ndarray], np.ndarray]

    def sentences(self, count: int, seed: int) -> list[str]:
        """Draws from the prior and decodes greedily, as section 5.5 does for every method."""
        z_NxC = np.random.default_rng(seed).standard_normal((count, self.latent_size), np.float32)
        return self.backbone.decode(Batch.of(self.to_latents(z_NxC)))
