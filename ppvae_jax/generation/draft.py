"""The one drafting loop: sample, decode, filter. Every command that writes text stands on it."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone, Cues
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.data.examples import Brief
from ppvae_jax.plugins.protocol import Plugin


class Draft(NamedTuple):
    text: str
    feed: int  # Which feed it came from,
    number: int = 0  # and its place there.
    passed: int = 0  # How many of the filters it passed,
    verdict: float = 1.0  # and what the last one that saw it said.

    @property
    def kept(self) -> bool:
        return self.verdict > 0


# A verdict for each draft. One above 0, such as True, passes. A lower one is further from passing.
Filter = Callable[[Sequence[Draft]], ArrayLike]


@dataclasses.dataclass
class Feed:
    """Latents to decode. The nth draft of a feed is the same however the batches are cut."""

    latents: Iterator[np.ndarray]
    seed: int
    brief: Brief | None = None
    taken: int = 0

    def take(self, count: int) -> Cues:
        first = np.random.SeedSequence(self.seed).generate_state(1) + np.uint32(self.taken)
        self.taken += count
        z_NxZ = np.array(list(itertools.islice(self.latents, count)), np.float32)
        return Cues(z_NxZ, first + np.arange(count, dtype=np.uint32), np.full(count, self.brief))


def sampled(plugin: Plugin, seed: int, variety: float, block: int) -> Iterator[np.ndarray]:
    """Equation 6 without end, `block` latents to a key."""
    for i in itertools.count():
        yield from plugin.sample(jax.random.fold_in(jax.random.key(seed), i), block, variety)


def strategy_of(plugin: Plugin, variety: float = 1.0) -> Strategy:
    """How its latents are decoded, unless a user asks otherwise."""
    own = plugin.sampling
    temperature = round(own.temperature * variety**tuning.VARIETY_HEAT, 2)
    return Strategy(
        temperature, min_p=own.min_p, phrase_bonus=own.phrase_bonus, opening_heat=own.opening_heat
    )


def draft(
    backbone: Backbone,
    feeds: Sequence[Feed],
    rounds: Iterable[Sequence[int]],
    strategy: Strategy,
    filters: Sequence[Filter],
) -> Iterator[list[Draft]]:
    """Each round's drafts, with their verdicts. A round says how many to take from each feed."""
    for sizes in rounds:
        places = [(k, feeds[k].taken + i) for k, size in enumerate(sizes) for i in range(size)]
        parts = [feed.take(size) for feed, size in zip(feeds, sizes, strict=True) if size]
        texts = backbone.decode(Cues(*map(np.concat, zip(*parts, strict=True))), strategy)
        yield screen((Draft(t, *place) for t, place in zip(texts, places, strict=True)), filters)


def screen(drafts: Iterable[Draft], filters: Sequence[Filter]) -> list[Draft]:
    """Each filter sees only the drafts that passed those before it."""
    screened = list(drafts)
    for rule in filters:
        if index := [i for i, each in enumerate(screened) if each.kept]:
            verdicts = np.asarray(rule([screened[i] for i in index]), float).tolist()
            for i, verdict in zip(index, verdicts, strict=True):
                text, feed, number, passed, _ = screened[i]
                screened[i] = Draft(text, feed, number, passed + (verdict > 0), verdict)
    return screened
