"""Beam search. Shapes: N texts, K beams for each, and B = N * K rows in the model's cache."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ppvae_jax.backbone.decoding import Step
from ppvae_jax.backbone.processors import Processor, process
from ppvae_jax.data.tokenizer import END, PAD


def search(
    step: Step, cache: Any, processors: Sequence[Processor], count: int, beams: int, max_tokens: int
) -> jax.Array:
    """The ids [N, max_tokens] of the likeliest text that it finds for each of N = `count`."""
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
