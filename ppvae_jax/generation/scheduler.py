"""The one scheduler: it asks the program for drafts until each request has its texts.

A text is the first draft that has no flaw or, once a plugin's number of `drafts` has failed, the
best of those. Only drafts that may still be kept are spelled, and seen by the filters.
"""

import collections
import dataclasses
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.data.examples import Prompt
from ppvae_jax.generation.filters import Filter, screen
from ppvae_jax.generation.program import GROUP, Drafter, Flaw, Source, drafter_for
from ppvae_jax.storage.condition import Condition

_LAST = 10  # A request is given up when its last so many texts took too many tries:
_TRIES, _STRICT_TRIES = 1_000, 300  # candidates or, if it is strict, drafts.


class Candidate(NamedTuple):
    flaw: float
    number: int  # Its place among its request's drafts.
    draft: Any
    tries: int = 1


@dataclasses.dataclass
class Request:
    """So many texts of one condition."""

    count: int
    seed: int
    strategy: Strategy
    prompt: Prompt | None
    drafts: int  # The most for each candidate.
    filters: Sequence[Filter] = ()
    strict: bool = False  # Then the best of failed drafts is a text only if its flaw is mild.
    done: int = 0
    taken: int = 0  # Drafts so far.

    def __post_init__(self) -> None:
        self._failed: list[Candidate] = []
        self._tried, self._tried_at = 0, collections.deque([0] * _LAST, _LAST)

    @classmethod
    def of(cls, condition: Condition, count: int, seed: int, variety: float = 1.0) -> "Request":
        """For `count` texts of a condition, decoded as its plugin's `Sampling` says."""
        own = condition.plugin.sampling
        temperature = round(own.temperature * variety**tuning.VARIETY_POWER, 2)
        values: Any = dict(
            min_p=own.min_p, phrase_bonus=own.phrase_bonus, opening_heat=own.opening_heat
        )
        return cls(count, seed, Strategy(temperature, **values), condition.prompt, own.drafts)

    def texts(self, drafter: Drafter, drafts: Sequence[Any], flaw_N: Any) -> list[tuple[int, str]]:
        """The texts that these next drafts give, as (draft's number, text)."""
        preferred = [
            each for each in self.filters if each.flaw and (self.drafts > 1 or self.strict)
        ]
        hopeful_N = flaw_N < Flaw.RECITED if self.strict else flaw_N == 0
        survivors, flaw_N = np.flatnonzero(hopeful_N & bool(preferred)).tolist(), flaw_N.copy()
        found_N = screen(drafter.spell([drafts[n] for n in survivors]), preferred)
        flaw_N[survivors] = np.maximum(flaw_N[survivors], found_N)
        candidates = list(self._candidates(drafts, flaw_N.tolist()))

        fair = [c for c in candidates if not self.strict or c.flaw < Flaw.RECITED]
        texts = drafter.spell([c.draft for c in fair])
        failed_N = screen(texts, [each for each in self.filters if not each.flaw])
        passed = {c.number: t for c, t, no in zip(fair, texts, failed_N, strict=True) if not no}

        found = []
        for candidate in candidates:
            if not self.is_open:
                break
            self._tried += candidate.tries
            if candidate.number in passed:
                self.done += 1
                self._tried_at.append(self._tried)
                found.append((candidate.number, passed[candidate.number]))
        return found

    @property
    def patience(self) -> int:
        """How many more tries may fail before it is given up."""
        return (_STRICT_TRIES if self.strict else _TRIES) - (self._tried - self._tried_at[0])

    @property
    def is_open(self) -> bool:
        return self.done < self.count and self.patience > 0

    def _candidates(self, drafts: Sequence[Any], flaws: list[float]) -> Iterator[Candidate]:
        for draft, flaw in zip(drafts, flaws, strict=True):
            self._failed.append(Candidate(flaw, self.taken, draft))
            self.taken += 1
            if not flaw or len(self._failed) == self.drafts:
                yield min(self._failed)._replace(tries=len(self._failed) if self.strict else 1)
                self._failed = []


def schedule(
    backbone: Backbone,
    source: Source,
    requests: Sequence[Request],
    deadline: float = math.inf,
    promptly: bool = False,
) -> Iterator[list[tuple[int, int, str]]]:
    """Yields each round's texts, as (request's index, draft's number, text).

    Request k is of the source's condition k. A round is as large as suits the decoder, and ends
    by the `deadline` of `time.monotonic`. With `promptly`, for someone who waits, all stay small.
    """
    drafter = drafter_for(backbone, source, requests)
    room, most = backbone.decoder.batch_sizes
    while len(k_G := _deal(requests, room // GROUP)) and (start := time.monotonic()) < deadline:
        place_G = np.arange(len(k_G)) - k_G.searchsorted(k_G)
        number_G = np.array([each.taken for each in requests])[k_G] + GROUP * place_G
        drafts, flaw_N = drafter(k_G, number_G)
        found = []
        ends = GROUP * k_G.searchsorted(np.arange(len(requests) + 1))
        for k, (a, b) in enumerate(itertools.pairwise(ends)):
            if a < b:
                found += [
                    (k, *each) for each in requests[k].texts(drafter, drafts[a:b], flaw_N[a:b])
                ]
        affordable = len(flaw_N) * (deadline - time.monotonic()) / (time.monotonic() - start)
        yield found
        room = int(min(room if promptly else 8 * room, most, affordable))


def _deal(requests: Sequence[Request], room: int) -> np.ndarray:
    """The request [G] of each group of the next round, in order: as many as each seems to need.

    Those with the fewest texts in sight come first. So if time runs out, all have about as many.
    """
    facts = [(r.done, r.taken, r.count * r.is_open, r.patience) for r in requests]
    done_Kx1, taken_Kx1, count_Kx1, patience_Kx1 = np.array(facts, float).T[..., None]
    in_sight_KxG = done_Kx1 + GROUP * np.arange(room) * (done_Kx1 + GROUP) / (taken_Kx1 + GROUP)
    hopeful_KxG = (done_Kx1 >= _LAST) | (GROUP * np.arange(room) < patience_Kx1)
    k_M, g_M = np.nonzero((in_sight_KxG < count_Kx1) & hopeful_KxG)
    return np.sort(k_M[np.argsort(in_sight_KxG[k_M, g_M], kind="stable")[:room]])
