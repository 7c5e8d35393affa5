"""Equation 7: decoding many texts, as one loop over a key-value cache. It knows no model.

A fixed number of lanes each write one text. A lane that ends its text takes the next at once, so
short texts do not wait for long ones. Shapes: N texts of up to T tokens, in B lanes.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp

from ppvae_jax.backbone.processors import Processor, process
from ppvae_jax.data.tokenizer import END, PAD

# The model: (previous_B, position_B, text_B, cache) -> (logits_BxV, cache). `text_B` says which of
# the N texts each lane writes.
Step = Callable[[jax.Array, jax.Array, jax.Array, Any], tuple[jax.Array, Any]]
_GROUP = 128  # Tokens to a group, when one is picked in two steps.


class Lanes(NamedTuple):
    """The loop's state."""

    text_B: jax.Array
    position_B: jax.Array
    previous_B: jax.Array
    tokens_NxT: jax.Array
    cache: Any

    @classmethod
    def start(cls, cache: Any, blank_NxT: jax.Array) -> Self:
        """As many as `cache` has rows."""
        text_B = jnp.arange(len(jax.tree.leaves(cache)[0]))
        return cls(text_B, jnp.zeros_like(text_B), jnp.full_like(text_B, END), blank_NxT, cache)


def decode(
    step: Step,
    cache: Any,
    processors: Sequence[Processor],
    uniform_NxT: jax.Array,
    count: jax.Array,
    greedy: Any,
) -> jax.Array:
    """The ids [N, T] of the first `count` texts, in as many lanes as `cache` has rows.

    Unless it is `greedy`, each token is drawn by its own number in `uniform_NxT`. The last of the
    `processors` is only for that: it leaves the likeliest token as it is.
    """
    lanes = Lanes.start(cache, jnp.full(uniform_NxT.shape, PAD, jnp.int32))
    return advance(step, lanes, processors, uniform_NxT, count, greedy).tokens_NxT


def advance(
    step: Step,
    lanes: Lanes,
    processors: Sequence[Processor],
    uniform_NxT: jax.Array,
    count: jax.Array,
    greedy: Any,
    stop_V: jax.Array | None = None,
    steps: float = math.inf,
) -> Lanes:
    """Goes on with `decode`, for at most so many `steps`. `stop_V` ends texts in place of END."""

    def unfinished(state: tuple[jax.Array, Lanes]) -> jax.Array:
        return (state[0] < steps) & (state[1].text_B.min() < count)

    def write_token(state: tuple[jax.Array, Lanes]) -> tuple[jax.Array, Lanes]:
        taken, (text_B, position_B, previous_B, tokens_NxT, cache) = state
        logits_BxV, cache = step(previous_B, position_B, text_B, cache)
        progress = tokens_NxT[text_B], position_B, text_B
        uniform_B = uniform_NxT[text_B, position_B]
        logits_BxV = process(processors[:-1], logits_BxV, *progress)
        token_B = jax.lax.cond(
            greedy,
            lambda: likeliest(logits_BxV),
            lambda: draw(process(processors[-1:], logits_BxV, *progress), uniform_B),
        )
        done_B = token_B == END if stop_V is None else stop_V[token_B]
        done_B |= position_B == uniform_NxT.shape[1] - 1
        return taken + 1, Lanes(
            jnp.where(done_B, text_B.max() + jnp.cumsum(done_B), text_B),
            jnp.where(done_B, 0, position_B + 1),
            jnp.where(done_B, END, token_B),
            tokens_NxT.at[text_B, position_B].set(token_B, mode="drop"),
            cache,  # What an earlier text left there is masked, then overwritten.
        )

    return jax.lax.while_loop(unfinished, write_token, (jnp.int32(0), lanes))[1]


def likeliest(logits_BxV: jax.Array) -> jax.Array:
    """`argmax`, by two reductions: a CPU vectorises a maximum, but not its index."""
    token_V = jnp.arange(logits_BxV.shape[1], dtype=jnp.float32)
    best_BxV = logits_BxV == logits_BxV.max(axis=1, keepdims=True)
    return jnp.where(best_BxV, token_V, jnp.inf).min(axis=1).astype(int)


def draw(logits_BxV: jax.Array, uniform_B: jax.Array) -> jax.Array:
    """The token at which the cumulative probability passes `uniform_B`.

    It finds the group first and then the token, which spares a running sum over the vocabulary.
    `jax.random.categorical` would need a random number for every token of it.
    """
    weight_BxGxK = jnp.exp(_grouped(logits_BxV - logits_BxV.max(axis=1, keepdims=True)))
    group_B, uniform_B = _passes(weight_BxGxK.sum(axis=2), uniform_B)
    member_B, _ = _passes(weight_BxGxK[jnp.arange(len(uniform_B)), group_B], uniform_B)
    return group_B * _GROUP + member_B


def _grouped(logits_BxV: jax.Array) -> jax.Array:
    padding = (0, 0), (0, -logits_BxV.shape[1] % _GROUP)
    padded = jnp.pad(logits_BxV, padding, constant_values=-jnp.inf)
    return padded.reshape(len(padded), -1, _GROUP)


def _passes(weight_BxK: jax.Array, uniform_B: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Which weight the share `uniform_B` of their sum falls into, and how far into it."""
    before_BxK = jnp.cumsum(weight_BxK, axis=1) - weight_BxK
    past_BxK = uniform_B[:, None] * weight_BxK.sum(axis=1, keepdims=True) - before_BxK
    reached_BxK = (past_BxK >= 0) & (weight_BxK > 0)
    index_B = jnp.max(reached_BxK * jnp.arange(weight_BxK.shape[1]), axis=1)
    return index_B, (past_BxK / weight_BxK)[jnp.arange(len(uniform_B)), index_B]


def search(
    step: Step, cache: Any, processors: Sequence[Processor], count: int, beams: int, max_tokens: int
) -> jax.Array:
    """Beam search: the ids [N, max_tokens] of each of N = `count` texts, with K beams for each."""
    text_B = jnp.arange(count).repeat(beams)

    def extend(position: jax.Array, state: tuple) -> tuple:
        log_p_NxK, tokens_BxT, cache = state
        position_B = jnp.full(len(text_B), position)
        previous_B = jnp.where(position == 0, END, tokens_BxT[:, position - 1])
        logits_BxV, cache = step(previous_B, position_B, text_B, cache)
        progress = tokens_BxT, position_B, text_B
        next_BxV = process(processors, jax.nn.log_softmax(logits_BxV), *progress)
        only_padding_V = jnp.where(jnp.arange(next_BxV.shape[1]) == PAD, 0, -jnp.inf)
        next_BxV = jnp.where((tokens_BxT == END).any(1, keepdims=True), only_padding_V, next_BxV)
        longer_BxV = log_p_NxK.reshape(-1, 1) + next_BxV
        log_p_NxK, choice_NxK = jax.lax.top_k(longer_BxV.reshape(count, -1), beams)
        parent_NxK, token_NxK = jnp.divmod(choice_NxK, next_BxV.shape[1])
        parent_B = beams * text_B + parent_NxK.ravel()
        tokens_BxT, cache = jax.tree.map(lambda x: x[parent_B], (tokens_BxT, cache))
        return log_p_NxK, tokens_BxT.at[:, position].set(token_NxK.ravel()), cache

    start = (
        jnp.full((count, beams), -jnp.inf).at[:, 0].set(0),  # Or all beams would be the same.
        jnp.full((len(text_B), max_tokens), PAD, jnp.int32),
        cache,
    )
    return jax.lax.fori_loop(0, max_tokens, extend, start)[1][::beams]
