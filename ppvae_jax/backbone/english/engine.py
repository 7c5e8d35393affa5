"""Many drafts of each prompt, from a published Llama. A device reads its own prompts just once.

A device's prompts lie end to end in S slots, which are P pages of C. Drafts are written by the loop
of `decoding.py`, where a lane attends to its prompt's slots and to its own tokens. That loop has
the blocks unrolled: a `scan` would compile sooner, but a CPU would copy the weights at every step.

A token is a row of three numbers: its id, its prompt's first slot, and its own slot. A row of -1
is padding. Other shapes are those of `published/llama.py` and `decoding.py`.
"""

import functools
import pathlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ppvae_jax.backbone import decoding
from ppvae_jax.backbone.layers import Cache
from ppvae_jax.backbone.processors import Processor
from ppvae_jax.backbone.published import hub, llama
from ppvae_jax.runtime import mesh as meshes

# A CPU's products reach their full rate at 32 tokens. With fewer, reading weights takes the time.
_CPU = dict(lanes=32, page=64, steps=4)
_ACCELERATOR = dict(lanes=256, page=512, steps=256)
_PAGES, _DRAFTS = 32, 256  # A device's are filled up to a multiple, for few compiled shapes.
_MOST_CORES = 4  # That have lanes and caches of their own. XLA spreads products over idle cores.
_CORE_DRAFTS = 64  # That are worth another core's lanes, which end nearly empty.
_LARGE = 4e9  # Bytes of published weights, from which accelerators share them out.
Mixed = tuple[jax.Array, jax.Array]  # What `llama.attention` returns.


class Completer:
    """Continues prompts with the Llama-family model in `folder`.

    `precision` is "float32", which is exact, "bfloat16", or "auto" for the faster of the two.
    In bfloat16, a draft's neighbours change its rounding, and so now and then a token.
    """

    def __init__(self, folder: pathlib.Path, mesh: Mesh, precision: str = "auto"):
        self._mesh = _arrange(folder, mesh)
        dtype = llama.compute_dtype(mesh, precision)
        config, self._base = llama.load(folder, dtype, self._place)
        # Float16 is finer than the bfloat16 that keys are computed from, and half the memory.
        cache_dtype = jnp.float32 if dtype == jnp.float32 else jnp.float16
        sizes = _CPU if meshes.is_cpu(mesh) else _ACCELERATOR
        self._program = Program(config, self._mesh, cache_dtype, **sizes)
        self.vocab_size = config.vocab_size  # It may have more rows than there are tokens.
        self.precision = dtype.name

    def complete(
        self,
        prompts: Sequence[Sequence[int]],
        prompt_N: np.ndarray,
        uniform_NxT: np.ndarray,
        processors: Sequence[Processor],
        stop_V: np.ndarray,
    ) -> list[list[int]]:
        """N drafts of at most T tokens each.

        Args:
            prompts: Token ids, at least one each.
            prompt_N: Which prompt each draft continues, in rising order.
            uniform_NxT: A number in [0, 1) for each token. They are a draft's only randomness.
            processors: The same for all drafts. What is not written yet is -1 to them.
            stop_V: The tokens that end a draft. It includes its last.
        """
        program, shares = self._program, self._shares(len(prompt_N))
        tokens, last = zip(*(_end_to_end(prompts, prompt_N[s]) for s in shares), strict=True)
        tokens_Sx3, last_Nx3 = self._deal(tokens, _PAGES * program.page), self._deal(last, _DRAFTS)
        dealt_NxT = self._deal([uniform_NxT[share] for share in shares], _DRAFTS)
        blank_NxT = jnp.full_like(dealt_NxT, -1, int)
        processors, stop_V = meshes.to_devices((processors, stop_V), meshes.replicated(self._mesh))
        model = self._base, processors, stop_V
        caches = []
        with meshes.products_in(self.precision):
            x_PxDxC, lanes = start(program, self._base, blank_NxT, tokens_Sx3)
            for block in (self._base[f"layers_{i}"] for i in range(program.config.layers)):
                x_PxDxC, cache = read(program, block, x_PxDxC, tokens_Sx3)
                caches.append(jax.block_until_ready(cache))  # Ctrl-C would wait for a queue.
            unfinished = True
            while unfinished:
                lanes, busy_B = write(program, model, lanes, caches, last_Nx3, dealt_NxT)
                unfinished = meshes.to_host(busy_B).any()
        rows = meshes.to_host(lanes.tokens_NxT)[meshes.to_host(last_Nx3)[:, 0] >= 0]
        return [row[row >= 0].tolist() for row in rows]

    def _shares(self, count: int) -> list[np.ndarray]:
        """Which drafts each device writes."""
        devices = self._mesh.shape["data"]
        busy = np.clip(count // _CORE_DRAFTS, 1, devices) if meshes.is_cpu(self._mesh) else devices
        return np.array_split(np.arange(count), busy) + [np.arange(0)] * (devices - busy)

    def _deal(self, shares: Sequence[np.ndarray], multiple: int) -> jax.Array:
        """Gives each device its rows, filled up with -1."""
        rows = meshes.round_up(max(1, *map(len, shares)), multiple)
        padded = np.concat([meshes.pad_rows(share, rows, -1) for share in shares])
        return meshes.to_devices(padded, NamedSharding(self._mesh, PartitionSpec("data")))

    def _place(self, array: np.ndarray) -> jax.Array:
        if meshes.is_cpu(self._mesh):  # JAX aligns its memory, and then all cores can share it.
            array = np.asarray(jax.device_put(array))
        return meshes.to_devices(array, meshes.fully_sharded(self._mesh, array.shape))


def _arrange(folder: pathlib.Path, mesh: Mesh) -> Mesh:
    """Devices share out the drafts, along `data`, or else a large model's matrices."""
    devices = list(mesh.devices.flat)
    if meshes.is_cpu(mesh):
        return meshes.make_mesh(1, devices if jax.process_count() > 1 else devices[:_MOST_CORES])
    size = sum((folder / shard).stat().st_size for shard in hub.shards(folder))
    return meshes.make_mesh(len(devices) if size > _LARGE else 1, devices)


def _end_to_end(
    prompts: Sequence[Sequence[int]], prompt_N: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """All tokens of these drafts' prompts, and for each draft the last, which it reads first."""
    tokens: list[tuple[int, int, int]] = []
    last_P = np.zeros(len(prompts), int)
    for p in np.unique(prompt_N):
        first = len(tokens)
        tokens += [(token, first, slot) for slot, token in enumerate(prompts[p], first)]
        last_P[p] = len(tokens) - 1
    tokens_Sx3 = np.array(tokens, np.int32).reshape(-1, 3)
    return tokens_Sx3, tokens_Sx3[last_P[prompt_N]]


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
        x_PxDxC, pages = state
        _, first_C, slot_C = tokens_PxCx3[p].T

        def attend(query: jax.Array, key: jax.Array, value: jax.Array) -> tuple[jax.Array, Cache]:
            stored = _store(pages, p, key.swapaxes(0, 1), value.swapaxes(0, 1))
            return _attend_to_pages(query, stored, first_C, slot_C + 1)[0], stored

        module = llama.Block(program.config).bind({"base": block})
        x_DxC, pages = module(x_PxDxC[p], slot_C - first_C, attend)
        return x_PxDxC.at[p].set(x_DxC), pages

    used = jnp.sum(tokens_PxCx3[:, 0, 0] >= 0)
    pages = program.empty_cache(len(tokens_PxCx3), program.page)
    return jax.lax.fori_loop(0, used, read_page, (x_PxDxC, pages))


@_on_each_device
def write(
    program: Program,
    model: tuple[Any, Sequence[Processor], jax.Array],
    lanes: decoding.Lanes,
    prompts: list[Cache],
    last_Nx3: jax.Array,
    uniform_NxT: jax.Array,
) -> tuple[decoding.Lanes, jax.Array]:
    """The lanes some steps later, and which of them have work left."""
    base, processors, stop_V = model
    config, count = program.config, jnp.sum(last_Nx3[:, 0] >= 0)

    def step(previous_B: Any, position_B: Any, text_B: Any, caches: list[Cache]) -> Any:
        id_B, first_B, slot_B = last_Nx3.at[text_B].get(mode="fill", fill_value=-1).T
        x_DxB = llama.embed(base, jnp.where(position_B == 0, id_B, previous_B))
        for i, pages in enumerate(prompts):
            attend = functools.partial(_attend, pages, first_B, slot_B, caches[i], position_B)
            module = llama.Block(config).bind({"base": base[f"layers_{i}"]})
            x_DxB, caches[i] = module(x_DxB, slot_B - first_B + position_B, attend)
        features_DxB = llama.RMSNorm(config.epsilon).bind({"base": base["norm"]})(x_DxB)
        return llama.project(llama.output_matrix(config, base), features_DxB).T, caches

    lanes = decoding.advance(
        step, lanes, processors, uniform_NxT, count, False, stop_V, program.steps
    )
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
