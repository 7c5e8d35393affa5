"""Prompted decoding: many drafts of each prompt, from a published Llama model, on all devices."""

import pathlib
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ppvae_jax.backbone.english import engine
from ppvae_jax.backbone.published import hub, llama
from ppvae_jax.runtime import mesh as meshes

# A CPU's products reach their full rate at 32 tokens. With fewer, reading weights takes the time.
_CPU = dict(lanes=32, page=64, steps=4)
_ACCELERATOR = dict(lanes=256, page=512, steps=256)
_PAGES, _DRAFTS = 32, 256  # A device's are filled up to a multiple, for few compiled shapes.
_MOST_CORES = 4  # That have lanes and caches of their own. XLA spreads products over idle cores.
_CORE_DRAFTS = 64  # That are worth another core's lanes, which end nearly empty.
_LARGE = 4e9  # Bytes of published weights, from which accelerators share them out.


class Completer:
    """Continues prompts with the Llama-family model in `folder`.

    `precision` is "float32", which is exact, "bfloat16", or "auto" for the faster of the two.
    In bfloat16, a draft's neighbours change its rounding, and so now and then a token.
    """

    def __init__(self, folder: pathlib.Path, mesh: Mesh, precision: str = "auto"):
        dtype, self._mesh = llama.compute_dtype(mesh, precision), _arrange(folder, mesh)
        config, self._base = llama.load(folder, dtype, self._place)
        # Float16 is finer than the bfloat16 that keys are computed from, and half the memory.
        cache_dtype = jnp.float32 if dtype == jnp.float32 else jnp.float16
        sizes = _CPU if meshes.is_cpu(mesh) else _ACCELERATOR
        self._program = engine.Program(config, self._mesh, cache_dtype, **sizes)
        self.vocab_size = config.vocab_size  # It may have more rows than there are tokens.
        self.precision = dtype.name

    def complete(
        self,
        prompts: Sequence[Sequence[int]],
        prompt_N: np.ndarray,
        uniform_NxT: np.ndarray,
        processors: tuple,
        stop_V: np.ndarray,
        banned_V: np.ndarray,
    ) -> list[list[int]]:
        """N drafts of at most T tokens each.

        Args:
            prompts: Token ids, at least one each.
            prompt_N: Which prompt each draft continues, in rising order.
            uniform_NxT: A number in [0, 1) for each token. They are a draft's only randomness.
            processors: Those of `processors.py`. What is not written yet is -1 to them.
            stop_V: The tokens that end a draft. It includes its last.
            banned_V: The tokens that are never written.
        """
        if not all(map(len, prompts)) or banned_V.all() or not uniform_NxT.shape[1]:
            raise ValueError("It takes prompts that are not empty, and a token to write.")
        program, shares = self._program, self._shares(len(prompt_N))
        tokens, last = zip(*(_end_to_end(prompts, prompt_N[s]) for s in shares), strict=True)
        tokens_Sx3 = self._deal(tokens, _PAGES * program.page)
        uniform = [uniform_NxT[share] for share in shares]
        drafts = engine.Drafts(*(self._deal(each, _DRAFTS) for each in (shares, last, uniform)))
        blank = self._deal([np.full(each.shape, -1) for each in uniform], _DRAFTS)
        rules = meshes.to_devices((processors, stop_V, banned_V), meshes.replicated(self._mesh))
        model, caches, unfinished = engine.Model(self._base, *rules), [], True
        # An accelerator would otherwise round float32 products.
        with jax.default_matmul_precision("highest" if self.precision == "float32" else None):
            x_PxDxC, lanes = engine.start(program, self._base, blank, tokens_Sx3)
            for block in (self._base[f"layers_{i}"] for i in range(program.config.layers)):
                x_PxDxC, cache = engine.read(program, block, x_PxDxC, tokens_Sx3)
                caches.append(jax.block_until_ready(cache))  # Ctrl-C would wait for a queue.
            while unfinished:
                lanes, busy_B = engine.write(program, model, lanes, caches, drafts)
                unfinished = meshes.to_host(busy_B).any()
        rows = meshes.to_host(lanes.tokens_NxT)[meshes.to_host(drafts.number_N) >= 0]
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
    size = sum(path.stat().st_size for path in set(hub.Checkpoint(folder).paths.values()))
    return meshes.make_mesh(len(devices) if size > _LARGE else 1, devices)


def _end_to_end(
    prompts: Sequence[Sequence[int]], prompt_N: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As the engine's rows: all tokens of these drafts' prompts, and the last for each draft."""
    tokens: list[tuple[int, int, int]] = []
    last_P = np.zeros(len(prompts), int)
    for p in np.unique(prompt_N):
        first = len(tokens)
        tokens += [(token, first, slot) for slot, token in enumerate(prompts[p], first)]
        last_P[p] = len(tokens) - 1
    tokens_Sx3 = np.array(tokens, np.int32).reshape(-1, 3)
    return tokens_Sx3, tokens_Sx3[last_P[prompt_N]]
