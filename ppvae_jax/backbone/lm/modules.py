"""A published decoder, adapted to latents. Its variables are in three collections:

- `base`: the published weights, which are never changed and never stored;
- `fitted`: the map from embeddings to latents, which is computed once from the corpus;
- `params`: what is trained.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax.backbone.layers import Cache, flat_dot
from ppvae_jax.backbone.lm.adapted_llama import AdaptedLlama
from ppvae_jax.backbone.published.gpt2 import GPT2
from ppvae_jax.backbone.published.layers import zero_dense
from ppvae_jax.data.packing import Layout
from ppvae_jax.data.tokenizer import END, PAD, UNKNOWN

LanguageModel = GPT2 | AdaptedLlama  # They have the same methods.


class LanguageVAE(nn.Module):
    decoder: LanguageModel
    vocab_size: int
    latent_size: int

    def setup(self) -> None:
        self.emphasis = zero_dense(1, bias_init=nn.initializers.ones)

    @property
    def width(self) -> int:
        return self.decoder.width

    def predict(self, tokens_RxW: jax.Array, layout: Layout, z_RxSxZ: jax.Array) -> jax.Array:
        """The logits [R, W, V] of each token, given z and the tokens before it."""
        previous_RxW = jnp.where(layout.position_RxW == 0, END, jnp.roll(tokens_RxW, 1, axis=1))
        z_RxWxZ = layout.spread(z_RxSxZ)
        features, _ = self.decoder(previous_RxW, layout.position_RxW, layout.causal_RxWxW, z_RxWxZ)
        return self._logits(features, z_RxWxZ)

    def decode_step(
        self, previous_B: jax.Array, position_B: jax.Array, z_BxZ: jax.Array, caches: list[Cache]
    ) -> tuple[jax.Array, list[Cache]]:
        """The logits [B, V] of one more token of B sentences, each at a position of its own."""
        mask_BxT = jnp.arange(caches[0].length) <= position_B[:, None]
        features, caches = self.decoder(
            previous_B[:, None], position_B[:, None], mask_BxT[:, None], z_BxZ[:, None], caches
        )
        return self._logits(features[:, 0], z_BxZ), caches

    def empty_caches(self, batch: int, length: int) -> list[Cache]:
        return self.decoder.empty_caches(batch, length)

    def _logits(self, features: jax.Array, z: jax.Array) -> jax.Array:
        """The decoder's, raised for words that the encoder finds near z, in the corpus or not."""
        emphasis = self.emphasis(nn.standardize(features.astype(jnp.float32)))
        nearness = flat_dot(emphasis * z, self.variables["fitted"]["words_VxZ"].T)
        real_V = ~jnp.isin(jnp.arange(self.vocab_size), jnp.array([PAD, UNKNOWN]))
        return jnp.where(real_V, self.decoder.logits(features) + nearness, -1e9)


def project(embeddings_NxD: Any, fitted: Any) -> Any:
    return (embeddings_NxD - fitted["centre_D"]) @ fitted["axes_DxZ"]


def fit(sentences_NxD: np.ndarray, words_VxD: np.ndarray, size: int) -> dict[str, np.ndarray]:
    """The collection `fitted`, from the embeddings of the corpus and, centred, of each word.

    A latent is an embedding's first principal components, with a mean square of 1. They are
    whitened only halfway, so that noise hides a sentence's details before it hides its subject.
    """
    centre_D = sentences_NxD.mean(axis=0)
    variance_D, axes_DxD = np.linalg.eigh(np.cov(sentences_NxD, rowvar=False))
    variance_Z, axes_DxZ = variance_D[-size:], axes_DxD[:, -size:]
    gain_Z = (variance_Z + 1e-3 * variance_Z[-1]) ** -0.25
    gain_Z /= np.sqrt(np.mean(variance_Z * gain_Z**2))
    words_VxZ = words_VxD @ (axes_DxZ / gain_Z)
    words_VxZ /= np.sqrt(np.mean(words_VxZ**2 @ (variance_Z * gain_Z**2)))  # Nearness is near 1.
    return {"centre_D": centre_D, "axes_DxZ": axes_DxZ * gain_Z, "words_VxZ": words_VxZ}
