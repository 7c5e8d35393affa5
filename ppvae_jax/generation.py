"""Where backbone and plugin meet: Equation 6, then Equation 7."""

from collections.abc import Iterator

import jax
import numpy as np

from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.plugins.module import Plugin

_BLOCK = 8_192  # Latents drawn with one key, whatever the count and the number of devices.


def generate(backbone: Backbone, plugin: Plugin, count: int, seed: int) -> Iterator[list[str]]:
    """`count` sentences, a batch at a time, so that any number takes the same memory."""
    key, batch = jax.random.key(seed), _BLOCK * backbone.mesh.size
    for start in range(0, count, batch):
        blocks = range(start, min(start + batch, count), _BLOCK)
        z_NxZ = np.concat([plugin.sample(jax.random.fold_in(key, i), _BLOCK) for i in blocks])
        yield backbone.decode(z_NxZ[: count - start])
