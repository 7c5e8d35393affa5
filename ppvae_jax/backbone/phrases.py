"""The corpus's phrases, its runs of three and of four tokens, and a processor that favours them.

A small decoder goes wrong where it joins words as its corpus never did. A low temperature would
stop that, but also every rare word. These phrases keep a rare word, in the company that it had.

They are held in a Bloom filter. A phrase's bits lie at the hashes of all but its last token, plus
that token's id. So one slice of the filter answers for every token that could come next.
"""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax import tuning
from ppvae_jax.data import packing
from ppvae_jax.data.tokenizer import END, PAD, Tokenizer

_LENGTHS = 3, 4
_BITS_PER_TOKEN = 8  # Of the corpus. Then about 3% of unknown phrases pass for known.
_MOST_BITS = 2**28  # A corpus that would need more is cut.
_MULTIPLIERS = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D], np.uint32)  # One for each hash.
_CHUNK = 20_000  # Texts in memory at once.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Phrases:
    bits_M: Any
    vocab_size: int = dataclasses.field(metadata={"static": True})

    @classmethod
    def learn(cls, texts: Iterable[str], tokenizer: Tokenizer) -> "Phrases":
        stream, chunks, size = iter(texts), [], tokenizer.size
        while size < _MOST_BITS and (ids := tokenizer.encode([*itertools.islice(stream, _CHUNK)])):
            chunks.append(packing.pad(ids))
            size += _BITS_PER_TOKEN * sum(map(len, ids))
        phrases = cls(np.zeros(size - size % 8 + 8, bool), tokenizer.size)
        for tokens_NxT, length in itertools.product(chunks, _LENGTHS):
            phrases.bits_M[phrases._places(tokens_NxT, length)[tokens_NxT != PAD]] = True
        return phrases

    @classmethod
    def unpack(cls, packed: np.ndarray | None, tokenizer: Tokenizer) -> "Phrases | None":
        if packed is None:
            return None
        if packed.ndim != 1 or not tokenizer.size < 8 * len(packed) < 2 * _MOST_BITS:
            raise ValueError("Its phrases do not fit its tokenizer.")
        return cls(np.unpackbits(packed).view(bool), tokenizer.size)

    def pack(self) -> np.ndarray:
        return np.packbits(self.bits_M)

    def favour(
        self,
        bonus_N: jax.Array,
        logits_BxV: jax.Array,
        written_BxT: jax.Array,
        position_B: jax.Array,
        text_B: jax.Array,
    ) -> jax.Array:
        """With each text's bonus, a `Processor`: a token gains it for each phrase that it ends."""
        rows = jax.vmap(lambda at: jax.lax.dynamic_slice_in_dim(self.bits_M, at, self.vocab_size))
        known_BxV, bonus_Bx1 = jnp.ones(logits_BxV.shape, bool), bonus_N[text_B, None]
        for length in _LENGTHS:
            place_BxC = position_B[:, None] + jnp.arange(1 - length, 0)
            context_BxC = jnp.take_along_axis(written_BxT, place_BxC, axis=1)
            for start_B in self._starts(jnp.where(place_BxC < 0, END, context_BxC)).T:
                known_BxV &= rows(start_B)
            logits_BxV += bonus_Bx1 * known_BxV
        return logits_BxV

    def unseen(self, tokens_NxT: Any) -> Any:
        """How many bonuses each text misses, [N]. An uncommon token that came before earns none."""
        earlier_TxT = np.tri(tokens_NxT.shape[1], k=-1, dtype=bool)
        again_NxT = ((tokens_NxT[:, :, None] == tokens_NxT[:, None]) & earlier_TxT).any(axis=2)
        known_NxT, new_phrases_N = ~again_NxT | (tokens_NxT <= tuning.COMMON_TOKENS), 0
        for length in _LENGTHS:
            known_NxT &= self.bits_M[self._places(tokens_NxT, length)].all(axis=2)
            new_phrases_N += (~known_NxT).sum(axis=1, where=tokens_NxT != PAD)
        return new_phrases_N

    def _places(self, tokens_NxT: Any, length: int) -> Any:
        """Where the bits [N, T, hashes] lie of the phrase that each token ends."""
        place_TxC = np.arange(tokens_NxT.shape[1])[:, None] + np.arange(1 - length, 0)
        before_NxTxC = tokens_NxT[:, place_TxC.clip(0)] * (place_TxC >= 0) + END * (place_TxC < 0)
        return self._starts(before_NxTxC) + tokens_NxT[..., None]

    def _starts(self, context: Any) -> Any:
        """Where the rows [..., hashes] of contexts [..., C] start, in NumPy or in JAX."""
        mixed = _MULTIPLIERS
        for i in range(context.shape[-1]):
            mixed = (mixed ^ context[..., i, None].astype(np.uint32)) * _MULTIPLIERS
            mixed ^= mixed >> 15
        return (mixed % (len(self.bits_M) - self.vocab_size)).astype(np.int32)
