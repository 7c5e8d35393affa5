"""Logits processors: each changes the next token's logits, and a decoder applies a list in order.

They are hashable, since a decoder is compiled for its list.
Shapes: B texts that have up to T tokens so far, and V tokens to choose from.
"""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax.data.keywords import Spellings
from ppvae_jax.data.tokenizer import END, PAD, UNKNOWN

# (logits_BxV, written_BxT, position_B) -> logits_BxV
Processor = Callable[[jax.Array, jax.Array, jax.Array], jax.Array]
_DEEPEST = 16.0  # Nats below the likeliest token, under which a nucleus never reaches.


def process(
    processors: Sequence[Processor], logits_BxV: jax.Array, *progress: jax.Array
) -> jax.Array:
    for processor in processors:
        logits_BxV = processor(logits_BxV, *progress)
    return logits_BxV


@dataclasses.dataclass(frozen=True)
class Temperature:
    value: float

    def __call__(self, logits_BxV: jax.Array, *_: jax.Array) -> jax.Array:
        return logits_BxV / self.value


@dataclasses.dataclass(frozen=True)
class HotOpening:
    """Raises the temperature by the share `heat`, for the first few `tokens`.

    Almost any opening can be finished sensibly, so variety costs least there.
    """

    heat: float
    tokens: int

    def __call__(self, logits_BxV: jax.Array, _: jax.Array, position_B: jax.Array) -> jax.Array:
        return logits_BxV / (1 + self.heat * (position_B < self.tokens))[:, None]


@dataclasses.dataclass(frozen=True)
class MinP:
    """Keeps the tokens that are at least `p` times as likely as the likeliest."""

    p: float

    def __call__(self, logits_BxV: jax.Array, *_: jax.Array) -> jax.Array:
        floor_Bx1 = logits_BxV.max(axis=1, keepdims=True) + jnp.log(self.p)
        return jnp.where(logits_BxV >= floor_Bx1, logits_BxV, -jnp.inf)


@dataclasses.dataclass(frozen=True)
class TopP:
    """Keeps the likeliest tokens that together reach `p` (Holtzman et al., 2020).

    Their least logit is found by bisection, which is far quicker than sorting.
    """

    p: float

    def __call__(self, logits_BxV: jax.Array, *_: jax.Array) -> jax.Array:
        p_BxV = jax.nn.softmax(logits_BxV)

        def raise_floor(i: jax.Array, floor_Bx1: jax.Array) -> jax.Array:
            higher_Bx1 = floor_Bx1 + _DEEPEST / 2 ** (i + 1)
            kept_Bx1 = p_BxV.sum(axis=1, where=logits_BxV >= higher_Bx1, keepdims=True)
            return jnp.where(kept_Bx1 >= self.p, higher_Bx1, floor_Bx1)

        lowest_Bx1 = logits_BxV.max(axis=1, keepdims=True) - _DEEPEST
        floor_Bx1 = jax.lax.fori_loop(0, 16, raise_floor, lowest_Bx1)
        return jnp.where(logits_BxV >= floor_Bx1, logits_BxV, -jnp.inf)


@dataclasses.dataclass(frozen=True)
class NewWord:
    """Rules out, at one position, the tokens that would extend the word before it."""

    position: int
    extends_V: bytes  # 1 for each of those, and else 0. An array would not be hashable.

    def __call__(self, logits_BxV: jax.Array, _: jax.Array, position_B: jax.Array) -> jax.Array:
        extends_V = np.frombuffer(self.extends_V.ljust(logits_BxV.shape[1], b"\0"), bool)
        return jnp.where((position_B == self.position)[:, None] & extends_V, -jnp.inf, logits_BxV)


@dataclasses.dataclass(frozen=True)
class With:
    """Until a phrase is written, its first token gains `bonus`. The others then follow it."""

    spellings: Spellings
    bonus: float

    def __call__(
        self, logits_BxV: jax.Array, written_BxT: jax.Array, position_B: jax.Array
    ) -> jax.Array:
        def ends_BxT(ids: tuple[int, ...]) -> jax.Array:
            """Whether the tokens up to each place end in these."""
            padded = jnp.pad(written_BxT, ((0, 0), (len(ids) - 1, 0)), constant_values=PAD)
            length = written_BxT.shape[1]
            return jnp.stack([padded[:, i : i + length] == t for i, t in enumerate(ids)]).all(0)

        missing_B = ~jnp.stack(list(map(ends_BxT, self.spellings))).any(axis=(0, 2))
        last = jnp.arange(len(position_B)), position_B - 1
        gain_BxV = jnp.zeros_like(logits_BxV)
        for ids in self.spellings:
            gain_BxV = gain_BxV.at[:, ids[0]].max(self.bonus * missing_B)
            for i in range(1, len(ids)):
                gain_BxV = gain_BxV.at[:, ids[i]].max(
                    (self.bonus + _DEEPEST) * missing_B * ends_BxT(ids[:i])[last]
                )
        return logits_BxV + gain_BxV


@dataclasses.dataclass(frozen=True)
class Without:
    """Rules out the phrases that are one token. To stop a longer one midway would misspell it."""

    spellings: Spellings

    def __call__(self, logits_BxV: jax.Array, *_: jax.Array) -> jax.Array:
        banned = np.array([ids[0] for ids in self.spellings if len(ids) == 1], int)
        return logits_BxV.at[:, banned].add(-2 * _DEEPEST)  # Finite, as a beginning may need one.


@dataclasses.dataclass(frozen=True)
class BannedTokens:
    """Rules out padding, the unknown word, the ids from `writable` on, and a blank ending.

    Only the tokens of `beginning` are written first, whichever they are.
    """

    writable: int
    space: int  # The token that is only a space.
    beginning: tuple[int, ...] = ()

    def __call__(
        self, logits_BxV: jax.Array, written_BxT: jax.Array, position_B: jax.Array
    ) -> jax.Array:
        token_V = jnp.arange(logits_BxV.shape[-1])
        previous_B = written_BxT[jnp.arange(len(position_B)), position_B - 1]
        blank_Bx1 = ((position_B == 0) | (previous_B == self.space))[:, None]
        ordinary_V = (token_V > UNKNOWN) & (token_V < self.writable)
        allowed_BxV = jnp.where((token_V == END) | (token_V == self.space), ~blank_Bx1, ordinary_V)
        if self.beginning:
            given_Bx1 = jnp.array(self.beginning).take(position_B, fill_value=PAD)[:, None]
            allowed_BxV = jnp.where(given_Bx1 == PAD, allowed_BxV, token_V == given_Bx1)
        return jnp.where(allowed_BxV, logits_BxV, -jnp.inf)
