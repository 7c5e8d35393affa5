"""Each of these makes a `Filter`. A command is a list of them."""

import hashlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data import hashes, words
from ppvae_jax.generation.copies import Originals
from ppvae_jax.generation.draft import Draft, Filter
from ppvae_jax.plugins.protocol import Gate


def each(passes: Callable[[str], bool]) -> Filter:
    return lambda drafts: [passes(draft.text) for draft in drafts]


def together(verdicts: Callable[[list[str]], ArrayLike]) -> Filter:
    return lambda drafts: verdicts([draft.text for draft in drafts])


def well_formed(backbone: Backbone) -> Filter:
    """It does not stutter, and its subwords spell only words that the corpus has."""
    made_up = backbone.summary.made_up_words
    return each(lambda text: not (words.stutters(words.sentence_of(text)) or made_up(text)))


def whole(backbone: Backbone) -> Filter:
    """It ended before the decoder's limit."""
    return together(lambda texts: backbone.decoder.coverage(texts).length_N < 1)


def loopless() -> Filter:
    return each(lambda text: not words.loops(words.sentence_of(text)))


def gated(backbone: Backbone, gate: Gate) -> Filter:
    return together(lambda texts: gate.score(backbone.encode(texts)) - gate.margin)


def claimed(backbone: Backbone, gates: Sequence[Gate]) -> Filter:
    """Its own feed's gate accepts it, and no other is surer. The verdict is that gate's score."""

    def verdicts(drafts: Sequence[Draft]) -> np.ndarray:
        score_KxN = claims(backbone, gates, [draft.text for draft in drafts])
        return score_KxN[[draft.feed for draft in drafts], range(len(drafts))]

    return verdicts


def claims(backbone: Backbone, gates: Sequence[Gate], texts: Sequence[str]) -> np.ndarray:
    """The score [K, N] of the gate that is surest of each text, and 0 for every other gate."""
    z_NxZ = backbone.encode(texts)
    score_KxN = np.stack([gate.score(z_NxZ) for gate in gates])
    return score_KxN * (score_KxN == score_KxN.max(axis=0))


def no_near_copy(originals: Iterable[str]) -> Filter:
    known = Originals(map(words.sentence_of, originals))
    return each(lambda text: not known.has_near(words.sentence_of(text)))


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
