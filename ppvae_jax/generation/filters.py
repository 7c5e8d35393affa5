"""Each of these makes a `Filter`. A command is a list of them."""

import functools
import hashlib
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data import hashes, keywords, marks, words
from ppvae_jax.data.slots import Slots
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


def idiomatic(backbone: Backbone) -> Filter:
    """It keeps to the corpus's phrases and to its limit of words, and repeats no uncommon word."""
    most = backbone.stored.manifest["recipe"].get("max_words", math.inf)

    def verdicts(texts: list[str]) -> np.ndarray:
        spare_N = most - np.array(list(map(words.length_of, texts)))
        return 1 + np.minimum(spare_N, tuning.MOST_SLIPS - backbone.decoder.coverage(texts).slips_N)

    return together(verdicts)


def unrecited(backbone: Backbone) -> Filter:
    """It is no text of the corpus, unless it is so short that anyone might say the same."""

    def verdicts(texts: list[str]) -> np.ndarray:
        known_N = hashes.contains(backbone.summary.sentences, map(backbone.summary.words_of, texts))
        return ~known_N | (np.array(list(map(words.length_of, texts))) <= tuning.STOCK_WORDS)

    return together(verdicts)


def loopless() -> Filter:
    return each(lambda text: not words.loops(words.sentence_of(text)))


def gated(backbone: Backbone, gate: Gate, ignored: Sequence[str] = ()) -> Filter:
    """The gate scores it above its margin, if it does not see the `ignored` phrases."""

    def verdicts(texts: list[str]) -> np.ndarray:
        seen = [functools.reduce(keywords.lacking, ignored, text) for text in texts]
        return gate.score(backbone.encode(seen)) - gate.margin

    return together(verdicts)


def claimed(
    backbone: Backbone, gates: Sequence[Gate], bar_K: np.ndarray, several: bool = False
) -> Filter:
    """The gate of its own feed `claims` it."""

    def verdicts(drafts: Sequence[Draft]) -> np.ndarray:
        own_KxN = claims(backbone, gates, [draft.text for draft in drafts], bar_K, several)
        return own_KxN[[draft.feed for draft in drafts], range(len(drafts))]

    return verdicts


def claims(
    backbone: Backbone,
    gates: Sequence[Gate],
    texts: Sequence[str],
    bar_K: np.ndarray,
    several: bool = False,
) -> np.ndarray:
    """Whether [K, N] a gate scores a text above its bar and, unless `several` may, is surest."""
    score_KxN = log_odds(backbone, gates, texts)
    return (score_KxN > bar_K[:, None]) & (several | (score_KxN == score_KxN.max(axis=0)))


def no_near_copy(originals: Iterable[str]) -> Filter:
    known = Originals(map(words.sentence_of, originals))
    return each(lambda text: not known.has_near(words.sentence_of(text)))


def discreet(originals: Iterable[str], given: str = "") -> Filter:
    """It repeats no address, link or long number of the `originals`, unless that is `given`."""
    known = {mark for text in originals for mark in marks.private(words.as_typed(text))}
    known -= marks.private(given)
    return each(lambda text: known.isdisjoint(marks.private(words.as_typed(text))))


def well_marked(examples: Sequence[str]) -> Filter:
    """Its placeholders and entity types are theirs, and its brackets and quotation marks pair."""
    slots = Slots.of(examples)
    return each(lambda text: slots.allows(words.as_typed(text)))


def as_long_as(examples: Sequence[str]) -> Filter:
    """It has no fewer words than the shortest example, and no more than the longest.

    An embedding hardly shows a text's length. A few examples do not show its range either.
    """
    enough = len(examples) >= tuning.RANGE_FROM
    known = list(map(words.length_of, examples)) if enough else [0, math.inf]
    least, most = min(known), max(known)
    return each(lambda text: least <= words.length_of(text) <= most)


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
