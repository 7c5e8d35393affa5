"""A trained backbone as the rest of the package sees it: `encode` and `decode`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from ppvae_jax.backbone import decoding
from ppvae_jax.backbone.modules import PretrainVAE
from ppvae_jax.data import packing
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.runtime import files
from ppvae_jax.runtime import mesh as meshes

# Sentences that a device takes in one call, and of those at once. A CPU is fastest with no more
# lanes than its cache holds; an accelerator wants as many as it can get.
_ENCODE_BATCH = 256
_DECODE_BATCH = 8_192
_CPU_LANES, _ACCELERATOR_LANES = 256, 2_048


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    vae: PretrainVAE
    params: Any  # NumPy arrays.
    tokenizer: Tokenizer
    max_tokens: int  # The longest sentence that it was trained on, and that it writes.
    mesh: Mesh

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.params, self.tokenizer.json)

    def encode(self, sentences: Sequence[str]) -> np.ndarray:
        """The posterior means [N, Z] of sentences whose words are separated by spaces."""
        ids = self.tokenizer.encode(sentences)
        width = meshes.round_up(max(map(len, ids)), self.max_tokens + 1)
        batch, means = _ENCODE_BATCH * self.mesh.size, []
        for start in range(0, len(ids), batch):
            tokens_BxW = meshes.pad_rows(packing.pad(ids[start : start + batch], width), batch)
            means.append(meshes.to_host(_means(self.vae, self._params, self._split(tokens_BxW))))
        return np.concat(means)[: len(ids)]

    def decode(self, z_NxZ: np.ndarray) -> list[str]:
        """The greedy sentence of each latent."""
        batch, sentences = _DECODE_BATCH * self.mesh.size, []
        for start in range(0, len(z_NxZ), batch):
            sentences += self._decode_batch(z_NxZ[start : start + batch])
        return sentences

    def _decode_batch(self, z_NxZ: np.ndarray) -> list[str]:
        # Two shapes serve every count, so that little is compiled. Only wanted rows cost time.
        devices, each = self.mesh.size, -(-len(z_NxZ) // self.mesh.size)
        lanes = _CPU_LANES if meshes.is_cpu(self.mesh) else _ACCELERATOR_LANES
        rows, lanes = (64, 16) if each <= 64 else (_DECODE_BATCH, lanes)
        device_N, place_N = np.divmod(np.arange(len(z_NxZ)), each)
        row_N = device_N * rows + place_N
        z, wanted = (
            np.zeros((devices * rows, z_NxZ.shape[1]), np.float32),
            np.zeros(devices * rows, bool),
        )
        z[row_N], wanted[row_N] = z_NxZ, True
        tokens = decoding.decode(
            self.vae, self._params, *self._split((z, wanted)), self.max_tokens, lanes, self.mesh
        )
        return self.tokenizer.decode(meshes.to_host(tokens)[row_N].tolist())

    @functools.cached_property
    def _params(self) -> Any:
        return meshes.to_devices(self.params, meshes.replicated(self.mesh))

    def _split(self, tree: Any) -> Any:
        return meshes.to_devices(tree, meshes.split(self.mesh))


def fingerprint(params: Any, tokenizer_json: str) -> str:
    """Names these very weights, so that plugins and samples can say whose they are."""
    return files.fingerprint(params, tokenizer_json)


@functools.partial(jax.jit, static_argnames="vae")
def _means(vae: PretrainVAE, params: Any, tokens_BxW: jax.Array) -> jax.Array:
    return vae.bind(params).encode(tokens_BxW, packing.Layout.of(tokens_BxW, slots=1))[0][:, 0]
