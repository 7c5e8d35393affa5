"""The one scheduler: it asks the program for drafts until each request has its texts.

A text is the first draft that has no flaw or, once a plugin's number of `drafts` has failed, the
best of those. Only drafts that may still be kept are spelled, and seen by the filters. A drafter,
`OneProgram` or `ThroughText`, writes each round.
"""

import collections
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone, Batch
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.backbone.token_decoder import READ_BATCH, TokenDecoder
from ppvae_jax.data import keywords, words
from ppvae_jax.data.examples import Prompt
from ppvae_jax.generation.filters import Filter, screen
from ppvae_jax.generation.program import GROUP, Arguments, Flaw, Source, flaws, program, sample
from ppvae_jax.runtime import mesh as meshes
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
        self._tried = 0
        self._tried_at = collections.deque([0] * _LAST, _LAST)  # When the last texts were found.

    @classmethod
    def of(cls, condition: Condition, count: int, seed: int, variety: float = 1.0) -> "Request":
        """For `count` texts of a condition, decoded as its plugin's `Sampling` says."""
        own = condition.plugin.sampling
        strategy = Strategy(
            temperature=round(own.temperature * variety**tuning.VARIETY_POWER, 2),
            min_p=own.min_p,
            phrase_bonus=own.phrase_bonus,
            opening_heat=own.opening_heat,
        )
        return cls(count, seed, strategy, condition.prompt, own.drafts)

    def texts(self, spell: Callable, drafts: Sequence[Any], flaw_N: Any) -> list[tuple[int, str]]:
        """The texts that these next drafts give, as (draft's number, text)."""
        preferred = [each for each in self.filters if each.flaw]
        required = [each for each in self.filters if not each.flaw]
        if preferred and (self.drafts > 1 or self.strict):  # Or else there is no choice.
            hopeful = np.flatnonzero(flaw_N < Flaw.RECITED if self.strict else flaw_N == 0)
            found_N = screen(spell([drafts[n] for n in hopeful.tolist()]), preferred)
            flaw_N = flaw_N.copy()
            flaw_N[hopeful] = np.maximum(flaw_N[hopeful], found_N)
        candidates = list(self._candidates(drafts, flaw_N))

        fair = [c for c in candidates if not self.strict or c.flaw < Flaw.RECITED]
        texts = spell([c.draft for c in fair])
        failed_N = screen(texts, required)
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

    def _candidates(self, drafts: Sequence[Any], flaw_N: np.ndarray) -> Iterator[Candidate]:
        for draft, flaw in zip(drafts, flaw_N.tolist(), strict=True):
            self._failed.append(Candidate(flaw, self.taken, draft))
            self.taken += 1
            if not flaw or len(self._failed) == self.drafts:
                yield min(self._failed)._replace(tries=len(self._failed) if self.strict else 1)
                self._failed = []


class OneProgram:
    """Runs `program` on the backbone's mesh. A draft is its ids."""

    def __init__(self, backbone: Backbone, source: Source, requests: Sequence[Request]):
        decoder = cast(TokenDecoder, backbone.decoder)
        self._backbone, self._requests, self._tokenizer = backbone, requests, decoder.tokenizer
        writer = decoder.writer([r.strategy for r in requests], sum(r.count for r in requests))
        most_words = np.float32(backbone.most_words)
        self._given = Arguments(source, most_words, writer, ~decoder.extends_a_word_V)

    def __call__(self, k_G: np.ndarray, number_G: np.ndarray) -> tuple[Any, np.ndarray]:
        mesh, given = self._backbone.mesh, self._given
        real_G = np.ones(len(k_G), bool)
        seed_G = np.array([each.seed for each in self._requests], np.uint32)[k_G]
        groups = given.writer.rows // GROUP
        ids, flaw = meshes.map_rows(program, mesh, groups, given, real_G, k_G, seed_G, number_G)
        return ids.reshape(flaw.size, -1), flaw.ravel()

    def spell(self, drafts: Sequence[np.ndarray]) -> list[str]:
        texts = self._tokenizer.decode([ids.tolist() for ids in drafts])
        return self._backbone.worded(texts, self._requests[0].strategy)


class ThroughText:
    """The same steps, each a program of its own, with a draft as a string between them.

    A published encoder has a vocabulary of its own, and a prompt is text.
    """

    spell = list

    def __init__(self, backbone: Backbone, source: Source, requests: Sequence[Request]):
        self._backbone, self._source, self._requests = backbone, source, requests

    def __call__(self, k_G: np.ndarray, number_G: np.ndarray) -> tuple[Any, np.ndarray]:
        backbone, source, requests = self._backbone, self._source, self._requests
        seed_G = np.array([each.seed for each in requests], np.uint32)[k_G]
        sampled = meshes.map_rows(sample, backbone.mesh, GROUP, source, k_G, seed_G, number_G)
        z_NxZ, seed_N = map(np.concat, sampled)
        k_N = k_G.repeat(GROUP)
        prompt_N = np.array([each.prompt for each in requests])[k_N]
        strategy_N = np.array([each.strategy for each in requests])[k_N]
        text_N = np.empty(len(k_N), object)
        for strategy in dict.fromkeys(strategy_N):
            own_N = strategy_N == strategy
            batch = Batch(z_NxZ[own_N], seed_N[own_N], prompt_N[own_N])
            text_N[own_N] = backbone.decode(batch, strategy)

        texts, gate_N = text_N.tolist(), np.ones(len(k_N))
        if source.gated:  # Wanted words would pull an embedding towards their own subject.
            wanted = requests[0].strategy.wanted
            v_NxZ = backbone.encode([functools.reduce(keywords.lacking, wanted, t) for t in texts])
            verdict = type(source).verdict
            gate_N = meshes.map_rows(verdict, backbone.mesh, READ_BATCH, source, k_N, v_NxZ)
        length_N, _, new_phrases_N = backbone.decoder.coverage(texts)
        spare_N = backbone.most_words - np.array(list(map(words.length_of, texts)))
        phrased_N = np.array([each.phrase_bonus > 0 for each in strategy_N])
        cut_N = (length_N == 0) | (length_N >= 1)
        return texts, flaws(cut_N, gate_N, phrased_N, new_phrases_N, spare_N)


def drafter_for(
    backbone: Backbone, source: Source, requests: Sequence[Request]
) -> OneProgram | ThroughText:
    """It is called with groups, as `program` is, and gives their N drafts and those drafts' flaws.

    `spell` makes texts of drafts. The requests' strategies differ only in their numbers.
    """
    kind = OneProgram if backbone.decoder.reads_its_ids else ThroughText
    return kind(backbone, meshes.to_devices(source, meshes.replicated(backbone.mesh)), requests)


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
        for k in np.unique(k_G).tolist():
            first, end = GROUP * k_G.searchsorted([k, k + 1])
            texts = requests[k].texts(drafter.spell, drafts[first:end], flaw_N[first:end])
            found += [(k, number, text) for number, text in texts]
        affordable = len(flaw_N) * (deadline - time.monotonic()) / (time.monotonic() - start)
        yield found
        room = int(min(room if promptly else 8 * room, most, affordable))


def _deal(requests: Sequence[Request], room: int) -> np.ndarray:
    """The request [G] of each group of the next round, in order: as many as each seems to need.

    Those with the fewest texts in sight come first. So if time runs out, all have about as many.
    """
    facts = [(r.done, r.taken, r.count if r.is_open else 0, r.patience) for r in requests]
    done_Kx1, taken_Kx1, count_Kx1, patience_Kx1 = np.array(facts, float).T[..., None]
    in_sight_KxG = done_Kx1 + GROUP * np.arange(room) * (done_Kx1 + GROUP) / (taken_Kx1 + GROUP)
    hopeful_KxG = (done_Kx1 >= _LAST) | (GROUP * np.arange(room) < patience_Kx1)
    k_M, g_M = np.nonzero((in_sight_KxG < count_Kx1) & hopeful_KxG)
    return np.sort(k_M[np.argsort(in_sight_KxG[k_M, g_M], kind="stable")[:room]])
