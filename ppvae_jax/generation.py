"""Where backbone and plugin meet: Equation 6, Equation 7, and for our plugins the gate."""

from collections.abc import Iterator

import jax
import numpy as np

from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.data.words import stutters
from ppvae_jax.plugins.module import Plugin

_BLOCK = 8_192  # Latents drawn with one key, whatever the count and the number of devices.
_FLAW = 1_000  # Beyond any score, so that every sound draft ranks above every flawed one.


def generate(backbone: Backbone, plugin: Plugin, count: int, seed: int) -> Iterator[list[str]]:
    """`count` sentences, a batch at a time, so that any number takes the same memory."""
    key, batch = jax.random.key(seed), _BLOCK * backbone.mesh.size
    for start in range(0, count, batch):
        size = min(batch, count - start)
        keys = [jax.random.fold_in(key, i) for i in range(start, start + size, _BLOCK)]
        yield _write(backbone, plugin, keys, size)


def merit(backbone: Backbone, plugin: Plugin, sentences: list[str]) -> np.ndarray:
    """The gate's score of each sentence, less a penalty if it stutters or makes up a word."""
    flawed_N = [stutters(s) or backbone.summary.made_up_words(s) > 0 for s in sentences]
    return plugin.score(backbone.encode(sentences)) - _FLAW * np.array(flawed_N)


def _write(backbone: Backbone, plugin: Plugin, keys: list[jax.Array], count: int) -> list[str]:
    """In each place the first draft whose merit reaches the margin, or else the best of them."""

    def latents(draft: int) -> np.ndarray:
        return np.concat([plugin.sample(jax.random.fold_in(k, draft), _BLOCK) for k in keys])

    if plugin.sampling.drafts == 1:
        return backbone.decode(latents(0)[:count])
    best_N, merit_N = np.empty(count, object), np.full(count, -np.inf)
    for draft in range(plugin.sampling.drafts):
        open_M = np.flatnonzero(merit_N < plugin.sampling.margin)
        if not len(open_M):
            break
        drafts = backbone.decode(latents(draft)[open_M])
        merit_M = merit(backbone, plugin, drafts)
        best_N[open_M] = np.where(merit_M > merit_N[open_M], drafts, best_N[open_M])
        merit_N[open_M] = np.maximum(merit_M, merit_N[open_M])
    return best_N.tolist()
