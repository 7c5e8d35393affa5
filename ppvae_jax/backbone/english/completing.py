"""Prompted decoding: many drafts of each prompt, from a published Llama model."""

import concurrent.futures
import functools
import pathlib
import threading
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from ppvae_jax.backbone.english.engine import Draft, Engine, Prompt, Sampling
from ppvae_jax.backbone.published import hub, llama
from ppvae_jax.runtime import mesh as meshes

_LARGE = 4e9  # Bytes of published weights, from which accelerators share them out.
_MOST_ENGINES = 4  # On a CPU. Each has a cache, and XLA spreads its products over idle cores.
_VOCABULARY_STEP = 1_024  # The allowed tokens are filled up to a multiple, for few compiled shapes.


class Completer:
    """Continues prompts with the Llama-family model in `folder`.

    `precision` is "float32", which is exact, "bfloat16", or "auto" for the faster of the two.
    In bfloat16, a draft's neighbours change its rounding, and so now and then a token.
    """

    def __init__(self, folder: pathlib.Path, mesh: Mesh, precision: str = "auto"):
        dtype = llama.compute_dtype(mesh, precision)
        first, *others = _engine_meshes(folder, mesh)
        config, base = llama.load(folder, dtype, functools.partial(_place, first))
        self._engines = [Engine(config, base, first)] + [
            Engine(config, _alias(base, other), other) for other in others
        ]
        self._matrix_VxD = llama.output_matrix(config, base)
        self._last_matrices: tuple[bytes, list[jax.Array]] = b"", []
        self.tokenizer = hub.tokenizer(folder)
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
            processors: Hashable functions `(logits_BxV, written_BxT, position_B) -> logits_BxV`,
                applied in order. They see the allowed tokens alone, numbered from 0, and
                `written_BxT` is -1 from `position_B` on.
            stop_V: The tokens that end a draft. It includes its last.
            banned_V: The tokens that are never written.
        """
        if not all(map(len, prompts)) or banned_V.all() or not uniform_NxT.shape[1]:
            raise ValueError("It takes prompts that are not empty, and a token to write.")
        allowed = np.flatnonzero(~banned_V)
        # Each engine ends with steps that are nearly empty, so another joins only with full lanes.
        engines = self._engines[: max(1, len(prompt_N) // self._engines[0].lanes)]
        shares, interrupted = [], threading.Event()
        for share in np.array_split(np.arange(len(prompt_N)), len(engines)):
            own = [Prompt(ids) for ids in prompts]  # Each engine reads them into its own cache.
            shares.append([Draft(own[prompt_N[n]], uniform_NxT[n]) for n in share])

        def write(engine: Engine, matrix: jax.Array, drafts: list[Draft]) -> None:
            sampling = Sampling(matrix, allowed, stop_V[allowed], processors)
            # An accelerator would otherwise round float32 products.
            with jax.default_matmul_precision("highest" if self.precision == "float32" else None):
                for _ in engine.steps(drafts, sampling):
                    if interrupted.is_set():
                        return

        with concurrent.futures.ThreadPoolExecutor(len(engines)) as pool:
            try:
                list(pool.map(write, engines, self._output_matrices(allowed), shares))
            finally:
                interrupted.set()
        return [allowed[draft.written].tolist() for drafts in shares for draft in drafts]

    def _output_matrices(self, allowed: np.ndarray) -> list[jax.Array]:
        """For each engine, the allowed tokens' rows. No time is spent on the others' logits."""
        if self._last_matrices[0] != allowed.tobytes():
            rows = meshes.pad_rows(allowed, meshes.round_up(len(allowed), _VOCABULARY_STEP))
            matrix = _place(self._engines[0].mesh, meshes.to_host(self._matrix_VxD)[rows])
            aliases = [_alias(matrix, engine.mesh) for engine in self._engines[1:]]
            self._last_matrices = allowed.tobytes(), [matrix, *aliases]
        return self._last_matrices[1]


def _engine_meshes(folder: pathlib.Path, mesh: Mesh) -> list[Mesh]:
    """One for each core of a CPU, or else one: the whole mesh for a large model or many hosts."""
    size = sum(path.stat().st_size for path in set(hub.Checkpoint(folder).paths.values()))
    if jax.process_count() > 1 or (size > _LARGE and not meshes.is_cpu(mesh)):
        return [mesh]
    devices = mesh.local_devices[: _MOST_ENGINES if meshes.is_cpu(mesh) else 1]
    return [meshes.make_mesh(devices=[device]) for device in devices]


def _place(mesh: Mesh, array: np.ndarray) -> jax.Array:
    """Splits a matrix by its outputs, so that each device computes a share of a layer."""
    divides = array.ndim == 2 and len(array) % mesh.size == 0
    sharding = meshes.split(mesh) if divides else meshes.replicated(mesh)
    return meshes.to_devices(array, sharding)


def _alias(tree: Any, mesh: Mesh) -> Any:
    """One CPU device's arrays as another's. Their memory is aligned, so JAX copies none of it."""
    return jax.tree.map(lambda array: _place(mesh, np.asarray(array)), tree)
