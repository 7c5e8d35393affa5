"""Each of these makes a `Filter`. A command is a list of them."""

import hashlib
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data import hashes, marks, words
from ppvae_jax.generation.copies import Originals
from ppvae_jax.generation.draft import Draft, Filter
from ppvae_jax.generation.scoring import log_odds
from ppvae_jax.plugins.protocol import Gate


def each(passes: Callable[[str], bool]) -> Filter:
    return lambda drafts: [passes(draft.text) for draft in drafts]


def together(verdicts: Callable[[list[str]], ArrayLike]) -> Filter:
    return lambda drafts: verdicts([draft.text for draft in drafts])


def well_formed(backbone: Backbone, beginning: str = "") -> Filter:
    """It has words, does not stutter, and adds to `beginning` only words that the corpus has."""
    given = backbone.summary.made_up_words(beginning)

    def passes(text: str) -> bool:
        sentence = backbone.summary.words_of(text)
        flawed = words.stutters(sentence) or backbone.summary.made_up_words(sentence) > given
        return bool(sentence) and not flawed

    return each(passes)


def whole(backbone: Backbone) -> Filter:
    """It ended before the decoder's limit."""
    return together(lambda texts: backbone.decoder.coverage(texts).length_N < 1)


def loopless() -> Filter:
    return each(lambda text: not words.loops(words.sentence_of(text)))


def gated(backbone: Backbone, gate: Gate) -> Filter:
    return together(lambda texts: gate.score(backbone.encode(texts)) - gate.margin)


def claimed(backbone: Backbone, gates: Sequence[Gate], bar_K: np.ndarray) -> Filter:
    """Its own feed's gate scores it above that gate's bar, and no other gate is surer."""

    def verdicts(drafts: Sequence[Draft]) -> np.ndarray:
        score_KxN = claims(backbone, gates, [draft.text for draft in drafts])
        feed_N = [draft.feed for draft in drafts]
        return score_KxN[feed_N, range(len(drafts))] - bar_K[feed_N]

    return verdicts


def claims(backbone: Backbone, gates: Sequence[Gate], texts: Sequence[str]) -> np.ndarray:
    """The score [K, N] of the gate that is surest of each text, and 0 for every other gate."""
    score_KxN = log_odds(backbone, gates, texts)
    return score_KxN * (score_KxN == score_KxN.max(axis=0))


def no_near_copy(originals: Iterable[str]) -> Filter:
    known = Originals(map(words.sentence_of, originals))
    return each(lambda text: not known.has_near(words.sentence_of(text)))


def discreet(originals: Iterable[str]) -> Filter:
    """It repeats no address, link or long number of the `originals`."""
    known = {mark for text in originals for mark in marks.private(words.as_typed(text))}
    return each(lambda text: known.isdisjoint(marks.private(words.as_typed(text))))


def as_long_as(examples: Sequence[str]) -> Filter:
    """It has no fewer words than the shortest example, and no more than the longest.

    An embedding hardly shows a text's length. A few examples do not show its range either.
    """

    def length(text: str) -> int:
        return len(words.sentence_of(text).split())

    known = list(map(length, examples)) if len(examples) >= tuning.RANGE_FROM else [0, math.inf]
    least, most = min(known), max(known)
    return each(lambda text: least <= length(text) <= most)


def novel(backbone: Backbone, hash_sets: Sequence[np.ndarray]) -> Filter:
    """None of the sets has it, as it was decoded or as it is printed."""

    def passes(text: str) -> bool:
        forms = [backbone.summary.words_of(form) for form in (text, backbone.as_typed(text))]
        return not any(hashes.contains(known, forms).any() for known in hash_sets)

    return each(passes)


def unique(key: Callable[[str], str], taken: Iterable[str] = ()) -> Filter:
    """Its key is not that of a `taken` text, nor of one that passed before. So put it last."""

    def digest(text: str) -> bytes:
        return hashlib.blake2s(key(text).encode(), digest_size=8).digest()

    seen = set(map(digest, taken))

    def passes(text: str) -> bool:
        before = len(seen)
        seen.add(digest(text))
        return len(seen) > before

    return each(passes)
