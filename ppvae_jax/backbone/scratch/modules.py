"""PretrainVAE and its critic (section 5.3).

Shapes: R rows of W tokens and S sentences; D is the width, Z the latent's size, V the vocabulary's.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ppvae_jax.backbone.layers import GRU, Block, Cache, Dense, flat_dot, sinusoids
from ppvae_jax.data.packing import Layout
from ppvae_jax.data.tokenizer import END


class Encoder(nn.Module):
    """A one-layer Bi-GRU and two linear heads: q(z|x)."""

    units: int
    latent_size: int
    sphere: bool
    dtype: Any

    @nn.compact
    def __call__(self, x_RxWxD: jax.Array, layout: Layout) -> tuple[jax.Array, jax.Array]:
        first_RxW, last_RxW = layout.position_RxW == 0, layout.last_RxW
        forward = GRU(self.units, False, self.dtype, name="forward")(x_RxWxD, first_RxW)
        backward = GRU(self.units, True, self.dtype, name="backward")(x_RxWxD, last_RxW)
        summary = jnp.concat(
            [layout.pick(forward, last_RxW), layout.pick(backward, first_RxW)], axis=-1
        )
        mean_RxSxZ = nn.Dense(self.latent_size, name="mean")(summary)
        log_var_RxSxZ = nn.Dense(self.latent_size, name="log_var")(summary)
        if self.sphere:  # Every mean is as long as a draw from the prior. Variances start small.
            return nn.RMSNorm(use_scale=False)(mean_RxSxZ), log_var_RxSxZ - 2
        return mean_RxSxZ, log_var_RxSxZ


class Decoder(nn.Module):
    """A Transformer that is given the positions and a linear map of z before every block."""

    width: int
    layers: int
    heads: int
    mlp_width: int
    concat_latent: bool
    post_norm: bool
    authors_layers: bool
    dtype: Any

    @nn.compact
    def __call__(
        self,
        x_RxWxD: jax.Array,
        z_RxWxZ: jax.Array,
        position_RxW: jax.Array,
        mask_RxWxT: jax.Array,
        caches: list[Cache] | None = None,
    ) -> tuple[jax.Array, list[Cache]]:
        """Returns the features for the softmax, and each block's T keys and values."""

        def placed(x: jax.Array) -> jax.Array:
            return x + sinusoids(mask_RxWxT.shape[-1], x.shape[-1]).astype(x.dtype)[position_RxW]

        attention_width = None if self.authors_layers else self.width
        x, new_caches = x_RxWxD, []
        for i in range(self.layers):
            size = z_RxWxZ.shape[-1] if self.concat_latent else self.width
            hint = Dense(size, dtype=self.dtype, name=f"latent_{i}")(z_RxWxZ)
            x = jnp.concat([placed(x), hint], axis=-1) if self.concat_latent else placed(x) + hint
            name = f"block_{i}"
            block = Block(
                attention_width, self.heads, self.mlp_width, self.post_norm, self.dtype, name=name
            )
            x, cache = block(x, position_RxW, mask_RxWxT, caches[i] if caches else None)
            new_caches.append(cache)
        if self.authors_layers:
            x = placed(x)
        if not self.post_norm:
            x = nn.LayerNorm(dtype=self.dtype, name="norm")(x)
        if self.concat_latent:
            x = Dense(self.width, dtype=self.dtype, name="narrow")(x)
        return x, new_caches


class PretrainVAE(nn.Module):
    """The text autoencoder. Encoder, decoder and softmax share one embedding.

    With `authors_layers`, as in the authors' code: attention is as wide as its block and has no
    output projection, positions also follow the last block, the embedding is not scaled, the
    softmax has no bias, and a sentence starts from the last id, which no text has.
    """

    vocab_size: int
    width: int
    latent_size: int
    gru_units: int
    sphere: bool
    layers: int
    heads: int
    mlp_width: int
    concat_latent: bool
    post_norm: bool
    authors_layers: bool = False
    dtype: Any = jnp.float32

    def setup(self) -> None:
        self.embedding = self.param(
            "embedding", nn.initializers.normal(self.width**-0.5), (self.vocab_size, self.width)
        )
        if self.authors_layers:
            self.word_bias = jnp.zeros(self.vocab_size)
        else:
            self.word_bias = self.param("word_bias", nn.initializers.zeros, (self.vocab_size,))
        self.encoder = Encoder(self.gru_units, self.latent_size, self.sphere, self.dtype)
        self.decoder = Decoder(
            self.width,
            self.layers,
            self.heads,
            self.mlp_width,
            self.concat_latent,
            self.post_norm,
            self.authors_layers,
            self.dtype,
        )

    @property
    def start(self) -> int:
        """The id that the decoder reads before a sentence's first."""
        return self.vocab_size - 1 if self.authors_layers else END

    def __call__(self, tokens_RxW: jax.Array, layout: Layout) -> jax.Array:
        """Runs every layer once, which is what `init` needs."""
        z_RxSxZ, _ = self.encode(tokens_RxW, layout)
        return self.decode(tokens_RxW, layout, z_RxSxZ)

    def encode(self, tokens_RxW: jax.Array, layout: Layout) -> tuple[jax.Array, jax.Array]:
        """The mean and log-variance of each sentence's latent, both [R, S, Z]."""
        return self.encoder(self._embed(tokens_RxW), layout)

    def decode(self, tokens_RxW: jax.Array, layout: Layout, z_RxSxZ: jax.Array) -> jax.Array:
        """Features [R, W, D] that predict each token from z and the tokens before it."""
        first_RxW = layout.position_RxW == 0
        previous_RxW = jnp.where(first_RxW, self.start, jnp.roll(tokens_RxW, 1, axis=1))
        x, z = self._embed(previous_RxW), layout.spread(z_RxSxZ)
        return self.decoder(x, z, layout.position_RxW, layout.causal_RxWxW)[0]

    def predict(self, tokens_RxW: jax.Array, layout: Layout, z_RxSxZ: jax.Array) -> jax.Array:
        """The logits [R, W, V] of each token."""
        return self.logits(self.decode(tokens_RxW, layout, z_RxSxZ))

    def decode_step(
        self, previous_B: jax.Array, position_B: jax.Array, z_BxZ: jax.Array, caches: list[Cache]
    ) -> tuple[jax.Array, list[Cache]]:
        """The logits [B, V] of one more token of B sentences, each at a position of its own."""
        mask_BxT = jnp.arange(caches[0].length) <= position_B[:, None]
        if previous_B.ndim == 1:  # CTRL-GEN's distributions begin with the start token already.
            previous_B = jnp.where(position_B == 0, self.start, previous_B)
        x, z = self._embed(previous_B[:, None]), z_BxZ[:, None]
        features, caches = self.decoder(x, z, position_B[:, None], mask_BxT[:, None], caches)
        return self.logits(features[:, 0]), caches

    def empty_caches(self, batch: int, length: int) -> list[Cache]:
        growth = self.latent_size if self.authors_layers and self.concat_latent else 0
        sizes = ((self.width + (i + 1) * growth) // self.heads for i in range(self.layers))
        return [Cache(*jnp.zeros((2, batch, self.heads, length, e), self.dtype)) for e in sizes]

    def logits(self, features: jax.Array) -> jax.Array:
        """The tied softmax's float32 logits [..., V]."""
        return self.products(features, slice(None)) + self.word_bias

    def products(self, features: jax.Array, words_C: jax.Array | slice) -> jax.Array:
        """The logits [..., C] of some words, before their bias."""
        embedding_CxD = self.embedding[words_C].astype(self.dtype)
        return flat_dot(features, embedding_CxD.T, preferred_element_type=jnp.float32)

    def logit(self, features_RxWxD: jax.Array, word_RxW: jax.Array) -> jax.Array:
        """The logit of one word at each place."""
        embedding_RxWxD = self.embedding[word_RxW].astype(self.dtype).astype(jnp.float32)
        return jnp.sum(features_RxWxD * embedding_RxWxD, axis=-1) + self.word_bias[word_RxW]

    def _embed(self, tokens: jax.Array) -> jax.Array:
        """Takes ids, or with one more axis distributions over them, as CTRL-GEN writes."""
        soft = jnp.issubdtype(tokens.dtype, jnp.floating)
        vectors = flat_dot(tokens, self.embedding) if soft else self.embedding[tokens]
        return (vectors * (1 if self.authors_layers else self.width**0.5)).astype(self.dtype)


class Critic(nn.Module):
    """The adversary D of Equation 2: scores latents [..., Z] high if they look like the prior's."""

    @nn.compact
    def __call__(self, z: jax.Array) -> jax.Array:
        for _ in range(2):
            z = nn.leaky_relu(nn.Dense(128)(z), negative_slope=0.3)
        return nn.Dense(1, use_bias=False)(z)[..., 0]
