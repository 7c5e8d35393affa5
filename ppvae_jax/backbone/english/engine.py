"""The loop that writes drafts, with continuous batching (Yu et al., 2022).

A step reads a fixed number of tokens, one in each lane: the last of each unfinished draft and, in
the lanes that are left, the next prompt's. When a draft ends, the next takes its lane, once what
remains of its prompt has been read. So no lane is idle, and one shape serves prompts and drafts.

The loop runs on the host, and calls one compiled block for each layer. That compiles as quickly
as a `scan` over layers would, which on a CPU copies each layer's weights at every step.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from ppvae_jax.backbone.decoding import draw
from ppvae_jax.backbone.english import cache
from ppvae_jax.backbone.published import llama
from ppvae_jax.runtime import mesh as meshes


class _Sizes(NamedTuple):
    lanes: tuple[int, ...]  # A step takes the least that holds its tokens.
    slots: int  # That the cache starts with, and grows by.
    tiles_at_once: int


# A CPU's products reach their full rate at 64 tokens. Below 32, reading the weights takes the time.
_CPU = _Sizes(lanes=(32, 64), slots=4_096, tiles_at_once=1)
_ACCELERATOR = _Sizes(lanes=(64, 512), slots=32_768, tiles_at_once=64)


@dataclasses.dataclass(eq=False)
class Prompt:
    ids: Sequence[int]
    slots: list[int] = dataclasses.field(default_factory=list)
    features_D: np.ndarray | None = None  # After its last token, once that has been read.


@dataclasses.dataclass(eq=False)
class Draft:
    prompt: Prompt
    uniform_T: np.ndarray
    written: list[int] = dataclasses.field(default_factory=list)  # Indices into `Sampling.id_A`.
    slots: list[int] = dataclasses.field(default_factory=list)
    features_D: np.ndarray | None = None  # From which its next token is drawn.


class Sampling(NamedTuple):
    """How one of A allowed tokens is chosen."""

    matrix: jax.Array  # From features to their logits. It may have more than A rows.
    id_A: np.ndarray
    stop_A: np.ndarray
    processors: tuple


class Engine:
    """A model on some devices, and its cache there."""

    def __init__(self, config: llama.Config, base: Any, mesh: Mesh):
        self._config, self._base, self.mesh = config, base, mesh
        self._sizes = _CPU if meshes.is_cpu(mesh) else _ACCELERATOR
        self.lanes = self._sizes.lanes[-1]
        # Float16 is finer than the bfloat16 that keys are computed from, and half the memory.
        exact = base["embed_tokens"]["weight"].dtype == jnp.float32
        dtype = np.float32 if exact else np.float16
        none = np.zeros((config.key_heads, 0, config.head_size), dtype)
        self._caches = self._on_devices([cache.Cache(none, none)] * config.layers)
        self._free: list[int] = []

    @property
    def slots(self) -> int:
        return self._caches[0].key_KxSxE.shape[1]

    def steps(self, drafts: Sequence[Draft], sampling: Sampling) -> Iterator[None]:
        """Fills in what each draft has `written`, and yields after each step."""
        self._free = list(range(self.slots))
        unfinished = collections.Counter(draft.prompt for draft in drafts)
        unread = itertools.chain.from_iterable(map(self._tokens, list(unfinished)))
        waiting, live = collections.deque(drafts), list[Draft]()
        while waiting or live:
            while waiting and len(live) < self.lanes:
                draft = waiting.popleft()
                while draft.prompt.features_D is None:
                    self._read(list(itertools.islice(unread, self.lanes)))
                    yield
                draft.features_D = draft.prompt.features_D
                live.append(draft)
            for draft in self._extend(live, sampling):
                live.remove(draft)
                self._free += draft.slots
                unfinished[draft.prompt] -= 1
                if not unfinished[draft.prompt]:
                    self._free += draft.prompt.slots
            tokens = [self._last_token(draft, sampling) for draft in live]
            self._read(tokens + list(itertools.islice(unread, self.lanes - len(live))))
            yield

    def _tokens(self, prompt: Prompt) -> Iterator[tuple[cache.Token, Prompt | None]]:
        """Each, with what waits for the features after it."""
        prompt.slots = self._allocate(len(prompt.ids))
        for seen, token in enumerate(prompt.ids, start=1):
            last = seen == len(prompt.ids)
            yield cache.Token(token, prompt.slots, seen), prompt if last else None

    def _last_token(self, draft: Draft, sampling: Sampling) -> tuple[cache.Token, Any]:
        draft.slots += self._allocate(1)
        token, shared = sampling.id_A[draft.written[-1]], draft.prompt.slots
        return cache.Token(token, shared, len(shared), draft.slots), draft

    def _extend(self, drafts: list[Draft], sampling: Sampling) -> list[Draft]:
        """Draws each one's next token. Returns those that it ends."""
        if not drafts:
            return []
        padded = drafts + drafts[:1] * (self._size(len(drafts)) - len(drafts))
        length = len(drafts[0].uniform_T)
        written = [draft.written + [-1] * (length - len(draft.written)) for draft in padded]
        inputs = (
            np.array([draft.features_D for draft in padded]).T,
            np.array(written, np.int32),
            np.array([draft.uniform_T[len(draft.written)] for draft in padded], np.float32),
            np.int32(len(sampling.id_A)),
        )
        token_B = _sample(sampling.processors, sampling.matrix, *self._on_devices(inputs))
        for draft, token in zip(drafts, meshes.to_host(token_B).tolist(), strict=False):
            draft.written.append(token)
        return [d for d in drafts if sampling.stop_A[d.written[-1]] or len(d.written) == length]

    def _read(self, tokens: list[tuple[cache.Token, Any]]) -> None:
        """Runs the model on them, and gives each one's features to what waits for them."""
        if not tokens:
            return
        step = cache.plan([token for token, _ in tokens], self._size(len(tokens)))
        step, base, at_once = self._on_devices(step), self._base, self._sizes.tiles_at_once
        x_DxB = _embed({"embed_tokens": base["embed_tokens"]}, step.token_B)
        for i, layer_cache in enumerate(self._caches):
            x_DxB, self._caches[i] = _block(
                self._config, at_once, base[f"layers_{i}"], layer_cache, step, x_DxB
            )
        features_DxB = meshes.to_host(_norm(self._config, base["norm"], x_DxB))
        for (_, waiting), features_D in zip(tokens, features_DxB.T, strict=False):
            if waiting:
                waiting.features_D = features_D

    def _allocate(self, count: int) -> list[int]:
        """Free slots. Long drafts make the cache grow, which costs one more compilation."""
        while len(self._free) < count:
            self._free += range(self.slots, self.slots + self._sizes.slots)
            for i, old in enumerate(self._caches):
                more = (0, 0), (0, self._sizes.slots), (0, 0)
                self._caches[i] = cache.Cache(*(jnp.pad(x, more) for x in old))
        return [self._free.pop() for _ in range(count)]

    def _size(self, count: int) -> int:
        return min(size for size in self._sizes.lanes if size >= count)

    def _on_devices(self, tree: Any) -> Any:
        return meshes.to_devices(tree, meshes.replicated(self.mesh))


_embed = jax.jit(llama.embed)


@functools.partial(jax.jit, static_argnames=("config", "at_once"), donate_argnames="layer_cache")
def _block(
    config: llama.Config,
    at_once: int,
    base: Any,
    layer_cache: cache.Cache,
    step: cache.Step,
    x_DxB: jax.Array,
) -> tuple[jax.Array, cache.Cache]:
    attend = functools.partial(cache.attend, step, layer_cache, at_once)
    return llama.Block(config).bind({"base": base})(x_DxB, step.position_B, attend)


@functools.partial(jax.jit, static_argnames="config")
def _norm(config: llama.Config, base: Any, x_DxB: jax.Array) -> jax.Array:
    return llama.RMSNorm(config.epsilon).bind({"base": base})(x_DxB)


@jax.jit
def _sample(
    processors: tuple,
    matrix_VxD: jax.Array,
    features_DxB: jax.Array,
    written_BxT: jax.Array,
    uniform_B: jax.Array,
    allowed: jax.Array,
) -> jax.Array:
    logits_BxV = llama.project(matrix_VxD, features_DxB).T
    logits_BxV = jnp.where(jnp.arange(len(matrix_VxD)) < allowed, logits_BxV, -jnp.inf)
    for processor in processors:
        logits_BxV = processor(logits_BxV, written_BxT, (written_BxT >= 0).sum(axis=1))
    return draw(logits_BxV, uniform_B)
