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
    tile_B: Any
    place_B: Any  # Within the tile.
    tiles: Any
    member_BxG: Any  # Each tile's tokens, as indices into the step.
    window_BxC: Any
    mask_BxGxC: Any


def plan(tokens: Sequence[Token], size: int) -> Step:
    """A step of `size` tokens, filled up with some that are stored nowhere."""
    longest = max(len(token.prompt_slots) + len(token.draft_slots) for token in tokens)
    width = round_up(longest + _WINDOW_ROOM, _WINDOW_STEP)
    token_B, position_B, tile_B, place_B = np.zeros((4, size), np.int32)
    slot_B = np.full(size, np.iinfo(np.int32).max, np.int32)
    member_BxG, window_BxC = np.zeros((size, _TILE), np.int32), np.zeros((size, width), np.int32)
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
        tile_B[b], place_B[b], member_BxG[tile, place] = tile, place, b
        place, used = place + 1, own.stop
    tiles = np.int32(tile + 1)
    return Step(
        token_B, position_B, slot_B, tile_B, place_B, tiles, member_BxG, window_BxC, mask_BxGxC
    )


def attend(
    step: Step,
    cache_Sx2xKxE: jax.Array,
    at_once: int,
    query_BxKxQxE: jax.Array,
    key_BxKxE: jax.Array,
    value_BxKxE: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Stores a step's keys and values, then attends, `at_once` tiles at a time."""
    new_Bx2xKxE = jnp.stack([key_BxKxE, value_BxKxE], axis=1).astype(cache_Sx2xKxE.dtype)
    cache_Sx2xKxE = cache_Sx2xKxE.at[step.slot_B].set(new_Bx2xKxE, mode="drop")

    def tile(member_G: jax.Array, window_C: jax.Array, mask_GxC: jax.Array) -> jax.Array:
        key, value = cache_Sx2xKxE[window_C].astype(jnp.float32).swapaxes(0, 1)
        return llama.attention(query_BxKxQxE[member_G], key, value, mask_GxC)

    def some_tiles(i: jax.Array, mixed: jax.Array) -> jax.Array:
        tiles = step.member_BxG, step.window_BxC, step.mask_BxGxC
        these = (jax.lax.dynamic_slice_in_dim(x, i * at_once, at_once) for x in tiles)
        return jax.lax.dynamic_update_slice_in_dim(mixed, jax.vmap(tile)(*these), i * at_once, 0)

    mixed_BxGxKxQxE = jnp.zeros((*step.member_BxG.shape, *query_BxKxQxE.shape[1:]))
    mixed_BxGxKxQxE = jax.lax.fori_loop(0, -(-step.tiles // at_once), some_tiles, mixed_BxGxKxQxE)
    return mixed_BxGxKxQxE[step.tile_B, step.place_B], cache_Sx2xKxE
