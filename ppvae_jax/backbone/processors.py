"""Logits processors: each changes the next token's logits, and a decoder applies a list in order.

They are pytrees, and their shapes are fixed. So a new temperature or word compiles nothing.
Shapes: B lanes write some of N texts, which have up to T tokens. There are V tokens to choose from.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax import tuning
from ppvae_jax.data.keywords import Spellings
from ppvae_jax.data.tokenizer import END

# (logits_BxV, written_BxT, position_B, text_B) -> logits_BxV. `text_B` is each lane's text.
Processor = Any
MOST_WANTED, _SPELLINGS, _LONGEST = 5, 4, 24  # Phrases, ways to write each, and tokens of those.
_DEEPEST = 16.0  # Nats below the likeliest token, under which no token is ever drawn.
_NONE = -2  # Pads a list of ids. No token, and no padding of a text, equals it.


def process(processors: Sequence[Processor], logits_BxV: jax.Array, *progress: Any) -> jax.Array:
    for processor in processors:
        logits_BxV = processor(logits_BxV, *progress)
    return logits_BxV


class Temperature(NamedTuple):
    """Each text's own, or one for all. Its first few tokens may have a higher one."""

    value_N: Any
    opening_N: Any

    def __call__(
        self, logits_BxV: jax.Array, _: Any, position_B: jax.Array, text_B: Any = 0
    ) -> jax.Array:
        value_B, opening_B = (jnp.take(x, text_B, mode="clip") for x in self)
        value_B = jnp.where(position_B < tuning.OPENING_TOKENS, opening_B, value_B)
        return logits_BxV * (1 / value_B)[:, None]


class Truncation(NamedTuple):
    """Keeps the tokens that are at least `min_p` times as likely as the likeliest, and among the
    likeliest that together reach `top_p` (Holtzman et al., 2020).
    """

    min_p_N: Any
    top_p_N: Any

    def __call__(self, logits_BxV: jax.Array, _: Any, __: Any, text_B: Any = 0) -> jax.Array:
        min_p_Bx1, top_p_Bx1 = (jnp.take(x, text_B, mode="clip")[..., None] for x in self)
        peak_Bx1 = logits_BxV.max(axis=1, keepdims=True)

        def nucleus() -> jax.Array:
            """Its least logit, by bisection, which is far quicker than sorting."""
            p_BxV = jax.nn.softmax(logits_BxV)

            def raise_floor(i: jax.Array, floor_Bx1: jax.Array) -> jax.Array:
                higher_Bx1 = floor_Bx1 + _DEEPEST / 2 ** (i + 1)
                kept_Bx1 = p_BxV.sum(axis=1, where=logits_BxV >= higher_Bx1, keepdims=True)
                return jnp.where(kept_Bx1 >= top_p_Bx1, higher_Bx1, floor_Bx1)

            return jax.lax.fori_loop(0, 16, raise_floor, peak_Bx1 - _DEEPEST)

        floor_Bx1 = jax.lax.cond(top_p_Bx1.min() < 1, nucleus, lambda: peak_Bx1 - jnp.inf)
        floor_Bx1 = jnp.maximum(floor_Bx1, peak_Bx1 + jnp.log(min_p_Bx1))
        return jnp.where(logits_BxV >= floor_Bx1, logits_BxV, -jnp.inf)


class Wanted(NamedTuple):
    """Until a phrase is written, its first token gains `bonus`. The others then follow it."""

    ids_PxSxL: Any  # P phrases, each in S spellings of under L tokens.
    bonus: Any

    @classmethod
    def of(cls, phrases: Sequence[Spellings], bonus: float) -> "Wanted":
        ids_PxSxL = np.full((MOST_WANTED, _SPELLINGS, _LONGEST + 1), _NONE, np.int32)
        for p, spellings in enumerate(phrases):
            for s, ids in enumerate(spellings):
                ids_PxSxL[p, s, : min(len(ids), _LONGEST)] = ids[:_LONGEST]
        return cls(ids_PxSxL, np.float32(bonus))

    def __call__(
        self, logits_BxV: jax.Array, written_BxT: jax.Array, position_B: jax.Array, *_: Any
    ) -> jax.Array:
        token_BxM, gain_BxM = jax.lax.cond(
            self.ids_PxSxL.max() > _NONE,
            lambda: jax.vmap(self._next)(written_BxT, position_B),
            lambda: tuple(np.zeros((len(position_B), MOST_WANTED * _SPELLINGS), t) for t in "if"),
        )
        places = jnp.arange(len(position_B))[:, None], token_BxM
        return jnp.asarray(logits_BxV).at[places].max(logits_BxV[places] + gain_BxM)

    def _next(self, written_T: jax.Array, position: jax.Array) -> tuple[jax.Array, jax.Array]:
        """For each spelling, the token that would go on with it, and what that gains."""
        ids_PxSxL, start_T = jnp.asarray(self.ids_PxSxL), jnp.arange(len(written_T))
        from_TxL = written_T.take(start_T[:, None] + jnp.arange(_LONGEST + 1), fill_value=-1)
        matched_PxSxT = jnp.argmin(ids_PxSxL[:, :, None] == from_TxL, axis=3)
        length_PxS = jnp.sum(ids_PxSxL > _NONE, axis=2)
        done_P = jnp.any((matched_PxSxT.max(axis=2) == length_PxS) & (length_PxS > 0), axis=1)
        begun_PxS = matched_PxSxT.max(axis=2, where=start_T + matched_PxSxT == position, initial=0)
        token_PxS = jnp.take_along_axis(ids_PxSxL, begun_PxS[..., None], axis=2)[..., 0]
        gain_PxS = (self.bonus + _DEEPEST * (begun_PxS > 0)) * (token_PxS >= 0) * ~done_P[:, None]
        return jnp.maximum(token_PxS, 0).ravel(), gain_PxS.ravel()


class Bias(NamedTuple):
    """Adds to each token's logit. At minus infinity, it is never written."""

    bias_V: Any

    @classmethod
    def against(cls, phrases: Sequence[Spellings], size: int) -> "Bias":
        """Those that are one token. To stop a longer one midway would misspell it."""
        bias_V = np.zeros(size, np.float32)
        bias_V[[ids[0] for each in phrases for ids in each if len(ids) == 1]] = -2 * _DEEPEST
        return cls(bias_V)

    def __call__(self, logits_BxV: jax.Array, *_: Any) -> jax.Array:
        return logits_BxV + jnp.pad(self.bias_V, (0, logits_BxV.shape[1] - len(self.bias_V)))


class NoBlank(NamedTuple):
    """No text is empty, or has a lone `space` token at its start, at its end, or twice."""

    space: Any

    def __call__(
        self, logits_BxV: jax.Array, written_BxT: jax.Array, position_B: jax.Array, *_: Any
    ) -> jax.Array:
        token_V = jnp.arange(logits_BxV.shape[1])
        previous_B = written_BxT[jnp.arange(len(position_B)), position_B - 1]
        blank_Bx1 = ((position_B == 0) | (previous_B == self.space))[:, None]
        banned_BxV = blank_Bx1 & ((token_V == END) | (token_V == self.space))
        return jnp.where(banned_BxV, -jnp.inf, logits_BxV)


class Beginning(NamedTuple):
    """These tokens come first, whichever they are. The next is none of `banned_V`."""

    ids_T: Any
    banned_V: Any

    @classmethod
    def of(cls, ids: Sequence[int], max_tokens: int, banned_V: np.ndarray) -> "Beginning":
        return cls(np.array([*ids, *[_NONE] * (max_tokens - len(ids))], np.int32), banned_V)

    def __call__(self, logits_BxV: jax.Array, _: Any, position_B: jax.Array, *__: Any) -> jax.Array:
        token_V = jnp.arange(logits_BxV.shape[1])
        given_Bx1 = jnp.take(self.ids_T, position_B, fill_value=_NONE)[:, None]
        banned_V = jnp.pad(self.banned_V, (0, len(token_V) - len(self.banned_V)))
        banned_BxV = (position_B == jnp.sum(self.ids_T > _NONE))[:, None] & banned_V
        allowed_BxV = jnp.where(given_Bx1 > _NONE, token_V == given_Bx1, ~banned_BxV)
        return jnp.where(allowed_BxV, jnp.where(given_Bx1 > _NONE, 0.0, logits_BxV), -jnp.inf)
