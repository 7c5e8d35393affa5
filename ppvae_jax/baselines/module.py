"""The model that S-VAE and CTRL-GEN share: the backbone, with a class code c beside a latent z.

Shapes: K classes, C the size of z, and Z that of the backbone's own latent v.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from ppvae_jax import gaussian
from ppvae_jax.backbone.scratch.loss import reconstruction
from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.backbone.scratch.softmax import Candidates
from ppvae_jax.data.packing import Layout

Gaussian = tuple[jax.Array, jax.Array]  # A mean and a log-variance.
_SMALL = nn.initializers.normal(0.02)


class Text(NamedTuple):
    """Rows of sentences, and what the classifier is given of each."""

    tokens_RxW: jax.Array
    layout: Layout
    features_RxSxZ: jax.Array

    @classmethod
    def of(cls, frozen: PretrainVAE, tokens_RxW: jax.Array, slots: int) -> "Text":
        layout = Layout.of(tokens_RxW, slots)
        return cls(tokens_RxW, layout, frozen.encode(tokens_RxW, layout)[0])

    def mean(self, values_RxS: jax.Array) -> jax.Array:
        """Over the slots that hold a sentence."""
        return values_RxS.mean(where=self.layout.sentence_RxS)


class Batch(NamedTuple):
    """What one step's loss is given."""

    unlabelled: Text
    labelled: Text  # One sentence a row,
    c_Rx1xK: jax.Array  # and its class, one-hot.
    candidates: Candidates  # Of the sampled softmax.
    frozen: PretrainVAE  # The backbone, bound to its pretrained parameters.


class ConditionalVAE(nn.Module):
    """q(z|x, c), p(x|z, c) and q(c|x).

    z is new, and smaller than v: v holds all of a sentence, so that a decoder would ignore c.
    """

    vae: PretrainVAE
    classes: int
    latent_size: int

    def setup(self) -> None:
        self.to_z = nn.Dense(2 * self.latent_size, kernel_init=_SMALL)
        self.to_v = nn.Dense(self.vae.latent_size, kernel_init=_SMALL)
        self.classifier = nn.Sequential([nn.Dense(64), nn.leaky_relu, nn.Dense(self.classes)])

    def __call__(self, v: jax.Array, c: jax.Array) -> jax.Array:
        """Runs every new layer once, which is what `init` needs."""
        return self.log_q(self.join(self.posterior(v, c)[0], c))

    def posterior(self, v: jax.Array, c: jax.Array) -> Gaussian:
        """q(z|x, c), from the encoder's v."""
        mean, log_var = jnp.split(self.to_z(jnp.concat([v, c], axis=-1)), 2, axis=-1)
        return mean, log_var

    def join(self, z: jax.Array, c: jax.Array) -> jax.Array:
        """What the decoder is given in place of v."""
        return self.to_v(jnp.concat([z, c], axis=-1))

    def log_q(self, features: jax.Array, dropout_key: jax.Array | None = None) -> jax.Array:
        """log q(c|x), [..., K]."""
        if dropout_key is not None:
            features *= 2 * jax.random.bernoulli(dropout_key, 0.5, features.shape)
        return nn.log_softmax(self.classifier(features))

    def autoencode(
        self, text: Text, q_z: Gaussian, c: jax.Array, candidates: Candidates, key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Each sentence's -log p(x|z, c), for one z from `q_z`, and its KL. Both [R, S]."""
        v_RxSxZ = self.join(gaussian.sample(key, *q_z), c)
        nats_RxW = reconstruction(self.vae, text.tokens_RxW, text.layout, v_RxSxZ, candidates)
        nats_RxS = jnp.sum(text.layout.member_RxWxS * nats_RxW[..., None], axis=1)
        return nats_RxS, gaussian.kl_to_prior(*q_z)


def kl_weight(kl: jax.Array, free_nats: float) -> jax.Array:
    """1, or 0 while a batch's KL is within `free_nats`.

    With no KL free, the decoder would do without z, and write the same few sentences.
    """
    return jnp.float32(kl > free_nats)


def cross_entropy(c: jax.Array, log_q: jax.Array) -> jax.Array:
    return -jnp.sum(c * log_q, axis=-1)
