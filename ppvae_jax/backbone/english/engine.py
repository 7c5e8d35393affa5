"""The programs of `english`. Each device reads its own prompts once, then writes their drafts.

A device's prompts lie end to end in S slots, which are P pages of C. Drafts are written by the loop
of `decoding.py`, where a lane attends to its prompt's slots and to its own tokens. That loop has
the blocks unrolled: a `scan` would compile sooner, but a CPU would copy the weights at every step.

A token is a row of three numbers: its id, its prompt's first slot, and its own slot. A row of -1
is padding. Other shapes are those of `published/llama.py` and `decoding.py`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

from ppvae_jax.backbone import decoding
from ppvae_jax.backbone.layers import Cache
from ppvae_jax.backbone.processors import Processor, process
from ppvae_jax.backbone.published import llama

Mixed = tuple[jax.Array, jax.Array]  # What `llama.attention` returns.


class Program(NamedTuple):
    """What is fixed when they are compiled."""

    config: llama.Config
    mesh: Mesh  # Drafts are split over `data`. The compiler splits the products over `fsdp`.
    cache_dtype: Any
    lanes: int
    page: int
    steps: int  # In one call of `write`, which Ctrl-C cannot stop.

    def empty_cache(self, rows: int, length: int) -> Cache:
        shape = rows, self.config.key_heads, length, self.config.head_size
        return Cache(*jnp.zeros((2, *shape), self.cache_dtype))


class Model(NamedTuple):
    """The weights, and how a token is chosen."""

    base: Any
    processors: Sequence[Processor]
    stop_V: Any
    banned_V: Any


class Drafts(NamedTuple):
    """A device's own."""

    number_N: Any  # Among all the devices' drafts. It is -1 for padding.
    last_Nx3: Any  # The last token of its prompt, which it reads first.
    uniform_NxT: Any


def _on_each_device(function: Callable) -> Any:
    """Jits `function(program, weights, state, *rest)`. Its state is donated.

    Each device has its own share of the state, the rest and the results.
    """

    @functools.wraps(function)
    def on_mesh(program: Program, weights: Any, *split: Any) -> Any:
        data = PartitionSpec("data")
        specs: Any = dict(in_specs=(PartitionSpec(), *[data] * len(split)), out_specs=data)
        own = functools.partial(function, program)
        each = jax.shard_map(own, mesh=program.mesh, axis_names={"data"}, check_vma=False, **specs)
        return each(weights, *split)

    return jax.jit(on_mesh, static_argnums=0, donate_argnums=2)


@_on_each_device
def start(
    program: Program, base: Any, blank_NxT: jax.Array, tokens_Sx3: jax.Array
) -> tuple[jax.Array, decoding.Lanes]:
    """The prompts' embeddings [P, D, C], and lanes that have written nothing."""
    x_PxDxC = jax.vmap(llama.embed, (None, 0))(base, tokens_Sx3[:, 0].reshape(-1, program.page))
    caches = [program.empty_cache(program.lanes, blank_NxT.shape[1])] * program.config.layers
    return x_PxDxC, decoding.Lanes.start(caches, blank_NxT)


@_on_each_device
def read(
    program: Program, block: Any, x_PxDxC: jax.Array, tokens_Sx3: jax.Array
) -> tuple[jax.Array, Cache]:
    """Takes the prompts through one block. Returns its outputs, and its keys and values."""
    tokens_PxCx3 = tokens_Sx3.reshape(-1, program.page, 3)

    def read_page(p: jax.Array, state: tuple[jax.Array, Cache]) -> tuple[jax.Array, Cache]:
        (x_PxDxC, pages), (_, first_C, slot_C) = state, tokens_PxCx3[p].T

        def attend(query: jax.Array, key: jax.Array, value: jax.Array) -> tuple[jax.Array, Cache]:
            stored = _store(pages, p, key.swapaxes(0, 1), value.swapaxes(0, 1))
            return _attend_to_pages(query, stored, first_C, slot_C + 1)[0], stored

        module = llama.Block(program.config).bind({"base": block})
        x_DxC, pages = module(x_PxDxC[p], slot_C - first_C, attend)
        return x_PxDxC.at[p].set(x_DxC), pages

    used, pages = jnp.sum(tokens_PxCx3[:, 0, 0] >= 0), program.empty_cache(*tokens_PxCx3.shape[:2])
    return jax.lax.fori_loop(0, used, read_page, (x_PxDxC, pages))


@_on_each_device
def write(
    program: Program, model: Model, lanes: decoding.Lanes, prompts: list[Cache], drafts: Drafts
) -> tuple[decoding.Lanes, jax.Array]:
    """The lanes some steps later, and which of them have work left."""
    config, base, count = program.config, model.base, jnp.sum(drafts.number_N >= 0)

    def step(previous_B: Any, position_B: Any, text_B: Any, caches: list[Cache]) -> Any:
        id_B, first_B, slot_B = drafts.last_Nx3.at[text_B].get(mode="fill", fill_value=-1).T
        x_DxB = llama.embed(base, jnp.where(position_B == 0, id_B, previous_B))
        for i, pages in enumerate(prompts):
            attend = functools.partial(_attend, pages, first_B, slot_B, caches[i], position_B)
            module = llama.Block(config).bind({"base": base[f"layers_{i}"]})
            x_DxB, caches[i] = module(x_DxB, slot_B - first_B + position_B, attend)
        features_DxB = llama.RMSNorm(config.epsilon).bind({"base": base["norm"]})(x_DxB)
        return llama.project(llama.output_matrix(config, base), features_DxB).T, caches

    def choose(logits_BxV: Any, written_BxT: Any, position_B: Any, text_B: Any) -> jax.Array:
        progress = written_BxT, position_B, drafts.number_N[text_B]
        return process(model.processors, jnp.where(model.banned_V, -jnp.inf, logits_BxV), *progress)

    ending = model.stop_V, program.steps
    lanes = decoding.advance(step, lanes, [choose], drafts.uniform_NxT, count, False, *ending)
    return lanes, lanes.text_B < count


@jax.jit  # So that all blocks share one trace.
def _attend(
    pages: Cache, first_B: Any, end_B: Any, own: Cache, position_B: Any, query: Any, *new: Any
) -> tuple[jax.Array, Cache]:
    """A `llama.Attend`: each lane to its prompt's slots, and to its own tokens."""
    lanes, heads = query.shape[:2]
    own = _store(own, (jnp.arange(lanes)[:, None], jnp.arange(heads), position_B[:, None]), *new)
    mask_Bx1xT = jnp.arange(own.length) <= position_B[:, None, None]
    mixed, log_sum = jax.vmap(llama.attention)(query[:, None], *own, mask_Bx1xT)
    to_prompt = _attend_to_pages(query, pages, first_B, end_B)
    return _merge(to_prompt, (mixed[:, 0], log_sum[:, 0]))[0], own


def _attend_to_pages(query: jax.Array, pages: Cache, first_B: jax.Array, end_B: jax.Array) -> Mixed:
    """Each token to a range of slots. Pages before or after all the ranges cost nothing."""
    count, _, size, _ = pages[0].shape

    def one_more(p: jax.Array, so_far: Mixed) -> Mixed:
        slot_C = p * size + jnp.arange(size)
        mask_BxC = (first_B[:, None] <= slot_C) & (slot_C < end_B[:, None])
        return _merge(so_far, llama.attention(query, pages[0][p], pages[1][p], mask_BxC))

    least = jnp.min(first_B // size, where=first_B >= 0, initial=count)
    nothing = jnp.zeros_like(query), jnp.full_like(query[..., :1], -jnp.inf)
    return jax.lax.fori_loop(least, -(-end_B.max() // size), one_more, nothing)


def _merge(a: Mixed, b: Mixed) -> Mixed:
    """Attention to two sets of keys, from that to each (Milakov and Gimelshein, 2018)."""
    share = jax.nn.sigmoid(a[1] - b[1])
    return share * a[0] + (1 - share) * b[0], jnp.logaddexp(a[1], b[1])


def _store(cache: Cache, place: Any, *new: jax.Array) -> Cache:
    return Cache(*(a.at[place].set(b.astype(a.dtype)) for a, b in zip(cache, new, strict=True)))
