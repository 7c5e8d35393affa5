"""Several sentences to a row, so that next to no arithmetic is spent on padding.

A row is `a b END c d e END PAD`. It is all that is stored: `Layout` finds the sentences again.
"""

import collections
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax.data.tokenizer import END, PAD
from ppvae_jax.errors import UserError, check_types
from ppvae_jax.runtime.mesh import pad_rows, round_up


def pack(sentences: Sequence[Sequence[int]], width: int, slots: int) -> np.ndarray:
    """Puts every sentence into one row of `width` tokens and at most `slots` sentences."""
    waiting = collections.defaultdict(collections.deque)  # type: ignore[var-annotated]
    for i, sentence in enumerate(sentences):
        waiting[len(sentence)].append(i)
    if (longest := max(waiting)) > width:
        raise ValueError(f"A sentence of {longest} tokens fits no row of {width}.")
    rows = []
    while waiting:
        row: list[int] = []
        for _ in range(slots):
            room = width - len(row)
            lengths = [length for length in waiting if length <= room]
            if not lengths:
                break
            # Take sentences as they come while any would fit, then plug the gap that is left.
            length = min(lengths, key=lambda n: waiting[n][0]) if room >= longest else max(lengths)
            row += sentences[waiting[length].popleft()]
            if not waiting[length]:
                del waiting[length]
        rows.append(row)
    return pad(rows, width)


def pack_numbered(sentences: Mapping[int, Sequence[int]], width: int, slots: int) -> np.ndarray:
    """Packed rows [R, 2, W]: their tokens, and for each token the number of its sentence."""
    # Packing goes by length alone, so a sentence's numbers land where its tokens do.
    numbers = [[number] * len(ids) for number, ids in sentences.items()]
    tokens_RxW = pack(list(sentences.values()), width, slots)
    return np.stack([tokens_RxW, pack(numbers, width, slots)], axis=1)


def pad(rows: Sequence[Sequence[int]], width: int = 0) -> np.ndarray:
    """Rows of ids as one array, filled up with PAD to `width`, or else to the longest's."""
    width = width or max(map(len, rows), default=1)
    tokens_RxW = np.full((len(rows), width), PAD, np.int32)
    filled_RxW = np.arange(width) < np.array([len(row) for row in rows], int)[:, None]
    tokens_RxW[filled_RxW] = list(itertools.chain.from_iterable(rows))
    return tokens_RxW


def map_batches(
    function: Callable[..., Any], sentences: Sequence[Sequence[int]], batch: int, *more: np.ndarray
) -> np.ndarray:
    """A row for each sentence, by a function of `batch` padded ones and their rows of `more`.

    Sentences of like length go together, in few widths, so little is padded or compiled.
    """
    order = np.argsort([len(sentence) for sentence in sentences], kind="stable")
    results = []
    for index in np.split(order, range(batch, len(order), batch)):
        rows = [sentences[i] for i in index] or [[END]]
        width = 4 if len(rows[-1]) <= 4 else round_up(len(rows[-1]), 8)
        arrays = pad(rows, width), *(each[index] for each in more)
        results.append(np.asarray(function(*(pad_rows(x, batch) for x in arrays)))[: len(index)])
    return np.concat(results)[np.argsort(order)]


class Layout(NamedTuple):
    """Where the sentences lie in R rows of W tokens, with S slots for sentences in each."""

    member_RxWxS: jax.Array  # Whether a token belongs to a slot's sentence. Padding is in none.
    position_RxW: jax.Array  # A token's place in its own sentence.
    last_RxW: jax.Array  # Whether a token closes its sentence.

    @classmethod
    def of(cls, tokens_RxW: jax.Array, slots: int) -> "Layout":
        """Finds the sentences in rows of ids.

        Args:
          tokens_RxW: Sentences as `Model.tokenize` gives them, one or more a row, padded with 0.
          slots: The most sentences in a row.

        Example:
          layout = ppvae.Layout.of(jnp.array(model.tokenize(["The soup was cold."])), slots=1)
        """
        if getattr(tokens_RxW, "ndim", None) != 2:
            raise UserError("tokens_RxW must be an array of ids, with two axes.")
        check_types(int | np.integer, slots=slots)
        last_RxW = tokens_RxW == END
        slot_RxW = jnp.cumsum(last_RxW, axis=1) - last_RxW
        member = (slot_RxW[..., None] == jnp.arange(slots)) & (tokens_RxW != PAD)[..., None]
        position_RxW = jnp.sum((jnp.cumsum(member, axis=1) - 1) * member, axis=-1)
        return cls(member, position_RxW, last_RxW)

    @property
    def token_RxW(self) -> jax.Array:
        """Whether a place holds a token."""
        return self.member_RxWxS.any(axis=2)

    @property
    def sentence_RxS(self) -> jax.Array:
        """Whether a slot holds a sentence."""
        return self.member_RxWxS.any(axis=1)

    @property
    def causal_RxWxW(self) -> jax.Array:
        """Whether a token may attend to another: itself, or an earlier one of its sentence."""
        place_W = jnp.arange(self.position_RxW.shape[1])
        distance_WxW = place_W[:, None] - place_W
        return (distance_WxW >= 0) & (distance_WxW <= self.position_RxW[..., None])

    def spread(self, x_RxSxD: jax.Array) -> jax.Array:
        """Gives each token its sentence's vector: [R, W, D]."""
        return _matmul(self.member_RxWxS, x_RxSxD)

    def pick(self, x_RxWxD: jax.Array, where_RxW: jax.Array) -> jax.Array:
        """Gives each sentence the vector of its one token where `where_RxW` holds: [R, S, D]."""
        return _matmul((self.member_RxWxS & where_RxW[..., None]).mT, x_RxWxD)


def _matmul(selection: jax.Array, x: jax.Array) -> jax.Array:
    """Selects by multiplying, which differentiates faster than a gather, and rounds nothing."""
    return jnp.matmul(selection.astype(x.dtype), x, precision="highest")
