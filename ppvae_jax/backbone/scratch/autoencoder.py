"""A trained `PretrainVAE`, which is both the `Encoder` and the `Decoder` of its backbone."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.backbone.token_decoder import READ_BATCH, TokenDecoder
from ppvae_jax.data import packing

_SMALL_BATCH = 32  # For a few drafts, whose gate would mostly read padding.


@dataclasses.dataclass(frozen=True, eq=False)
class Autoencoder(TokenDecoder):
    module: PretrainVAE
    semantic = False

    @property
    def latent_size(self) -> int:
        return self.module.latent_size

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """The posterior means."""
        return self.posterior(texts)[0]

    def posterior(self, texts: Sequence[str]) -> np.ndarray:
        """The means and the log-variances of q(z|x), [2, N, Z]."""
        rows = _SMALL_BATCH if len(texts) <= READ_BATCH // 2 else READ_BATCH
        ids, batch = self.tokenizer.encode(texts), rows * self.mesh.size
        q_Nx2xZ = packing.map_batches(functools.partial(self.run, _posterior), ids, batch)
        return q_Nx2xZ.swapaxes(0, 1)

    def check_shapes(self) -> None:
        super().check_shapes()
        _posterior.eval_shape(self.module, self.params, np.ones((1, 1), np.int32))


@functools.partial(jax.jit, static_argnames="vae")
def _posterior(vae: PretrainVAE, params: Any, tokens_BxW: jax.Array) -> jax.Array:
    layout = packing.Layout.of(tokens_BxW, slots=1)
    return jnp.concat(vae.bind(params).encode(tokens_BxW, layout), axis=1)
