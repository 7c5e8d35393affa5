"""Where backbone and plugin meet: Equation 6, Equation 7, and for our plugins the gate."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from ppvae_jax.backbone.interface import DECODE_BATCH, Backbone
from ppvae_jax.data.words import stutters
from ppvae_jax.plugins.module import Plugin

_BLOCK = 8_192  # Latents drawn with one key, whatever the count and the number of devices.
_FEWEST = 64  # Drafts that are worth a call of the decoder.
_FIRST = 512  # The most in its first call, so that the first sentence comes soon.
_FLAW = 1_000  # Beyond any score, so that every sound draft ranks above every flawed one.


class Draft(NamedTuple):
    merit: float
    sentence: str


def generate(backbone: Backbone, plugin: Plugin, count: int, seed: int) -> Iterator[str]:
    """`count` sentences. Any number takes the same memory, and begins with the same sentences."""
    drafts, sampling = _drafts(backbone, plugin, count, seed), plugin.sampling
    for _ in range(count):
        yield choose(itertools.islice(drafts, sampling.drafts), sampling.margin)


def choose(drafts: Iterable[Draft], margin: float) -> str:
    """The first draft whose merit reaches the margin, or else the best of them."""
    failed = []
    for draft in drafts:
        if draft.merit >= margin:
            return draft.sentence
        failed.append(draft)
    return max(failed).sentence


def merit(backbone: Backbone, plugin: Plugin, sentences: list[str]) -> np.ndarray:
    """The gate's score of each sentence, less a penalty if it stutters or makes up a word."""
    if plugin.sampling.drafts == 1:  # There is nothing to choose, and there may be no gate.
        return np.full(len(sentences), np.inf)
    flawed_N = [stutters(s) or backbone.summary.made_up_words(s) > 0 for s in sentences]
    return plugin.score(backbone.encode(sentences)) - _FLAW * np.array(flawed_N)


def _drafts(backbone: Backbone, plugin: Plugin, count: int, seed: int) -> Iterator[Draft]:
    """Drafts without end. Each batch is as large as `count` sentences still seem to need."""
    keys = (jax.random.fold_in(jax.random.key(seed), block) for block in itertools.count())
    latents = itertools.chain.from_iterable(plugin.sample(key, _BLOCK) for key in keys)
    written = passed = 0
    while True:
        needed = count * min((written + 1) / (passed + 1), plugin.sampling.drafts) - written
        most = min(8 * written + _FIRST, DECODE_BATCH * backbone.mesh.size)
        size = int(np.clip(needed, _FEWEST, most))
        sentences = backbone.decode(np.array(list(itertools.islice(latents, size))))
        merit_N = merit(backbone, plugin, sentences)
        written += size
        passed += int(np.sum(merit_N >= plugin.sampling.margin))
        yield from map(Draft, merit_N, sentences)
