"""One key-value cache for all prompts and drafts, and attention over it.

Each token that is read takes a free slot. A step's tokens are grouped into tiles, each of a few
tokens with the same prompt. A tile gathers one window of slots, the prompt's and then each of its
drafts' own, so a prompt is stored once and attention is a product of matrices.

Shapes: a step has B tokens, the cache S slots, and a tile G tokens and a window of C slots.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax.backbone.published import llama
from ppvae_jax.runtime.mesh import round_up

_TILE = 8
_WINDOW_STEP = 128  # Windows are multiples of this, so that few shapes are compiled.
_WINDOW_ROOM = 32  # Slots beyond the longest text, for the other drafts of its tile.


class Cache(NamedTuple):
    """One block's."""

    key_KxSxE: Any
    value_KxSxE: Any


class Token(NamedTuple):
    """One to be read. The last slot that it sees is where it is stored."""

    id: int
    prompt_slots: Sequence[int]
    prompt_seen: int  # How many of these it attends to: all, unless it is part of the prompt.
    draft_slots: Sequence[int] = ()


class Step(NamedTuple):
    """Tokens as arrays. There is room for B tiles, of which the first `tiles` are used."""

    token_B: Any
    position_B: Any
    slot_B: Any
    tiles: Any
    member_BxG: Any  # Each tile's tokens, as indices into the step. B is none.
    window_BxC: Any
    mask_BxGxC: Any


def plan(tokens: Sequence[Token], size: int) -> Step:
    """A step of `size` tokens, filled up with some that are stored nowhere."""
    longest = max(len(token.prompt_slots) + len(token.draft_slots) for token in tokens)
    width = round_up(longest + _WINDOW_ROOM, _WINDOW_STEP)
    token_B, position_B = np.zeros((2, size), np.int32)
    slot_B = np.full(size, np.iinfo(np.int32).max, np.int32)
    member_BxG = np.full((size, _TILE), size, np.int32)
    window_BxC = np.zeros((size, width), np.int32)
    mask_BxGxC = np.zeros((size, _TILE, width), bool)
    tile, place, used, shared = -1, 0, 0, None
    for b, (token, prompt, seen, draft) in enumerate(tokens):
        if prompt is not shared or place == _TILE or used + len(draft) > width:
            tile, place, used, shared = tile + 1, 0, len(prompt), prompt
            window_BxC[tile, :used] = prompt
        own = slice(used, used + len(draft))
        window_BxC[tile, own] = draft
        mask_BxGxC[tile, place, :seen] = mask_BxGxC[tile, place, own] = True
        token_B[b], position_B[b] = token, seen + len(draft) - 1
        slot_B[b] = draft[-1] if draft else prompt[seen - 1]
        member_BxG[tile, place] = b
        place, used = place + 1, own.stop
    return Step(token_B, position_B, slot_B, np.int32(tile + 1), member_BxG, window_BxC, mask_BxGxC)


def attend(
    step: Step,
    cache: Cache,
    at_once: int,
    query_BxKxQxE: jax.Array,
    key_BxKxE: jax.Array,
    value_BxKxE: jax.Array,
) -> tuple[jax.Array, Cache]:
    """Stores a step's keys and values, then attends, `at_once` tiles at a time."""
    head_K = jnp.arange(key_BxKxE.shape[1])

    def store(old_KxSxE: jax.Array, new_BxKxE: jax.Array) -> jax.Array:
        places = old_KxSxE.at[head_K, step.slot_B[:, None]]
        return places.set(new_BxKxE.astype(old_KxSxE.dtype), mode="drop")

    cache = Cache(*map(store, cache, (key_BxKxE, value_BxKxE)))

    def tile(member_G: jax.Array, window_C: jax.Array, mask_GxC: jax.Array) -> jax.Array:
        key, value = (x[head_K[:, None], window_C].astype(jnp.float32) for x in cache)
        return llama.attention(query_BxKxQxE[member_G], key, value, mask_GxC)

    def some_tiles(i: jax.Array, mixed_BxKxQxE: jax.Array) -> jax.Array:
        tiles = step.member_BxG, step.window_BxC, step.mask_BxGxC
        members, *rest = (jax.lax.dynamic_slice_in_dim(x, i * at_once, at_once) for x in tiles)
        return mixed_BxKxQxE.at[members].set(jax.vmap(tile)(members, *rest), mode="drop")

    rounds = -(-step.tiles // at_once)
    return jax.lax.fori_loop(0, rounds, some_tiles, jnp.zeros_like(query_BxKxQxE)), cache
