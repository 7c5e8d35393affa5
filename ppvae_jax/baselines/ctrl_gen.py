"""CTRL-GEN (Hu et al., 2017). Equation numbers are theirs, not PPVAE's."""

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from ppvae_jax import gaussian
from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.baselines.module import Batch, ConditionalVAE, Text, cross_entropy, kl_weight
from ppvae_jax.data.packing import Layout
from ppvae_jax.data.tokenizer import END, PAD, UNKNOWN

_COLDEST = 0.1  # The soft samples' last temperature. Nearer 0, their gradient vanishes.


def loss(
    model: ConditionalVAE, batch: Batch, key: jax.Array, progress: jax.Array, settings: ConfigDict
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Hu's Algorithm 1, as one loss. `model` is bound to its parameters. `progress` runs to 1.

    The paper updates discriminator, generator and encoder in turn. Here each term reaches only
    the parameters that it updates there, and one step makes all three updates.
    """
    unlabelled, labelled, c_Rx1xK, candidates, _ = batch
    keys = jax.random.split(key, 4)
    joint = (progress - settings.warmup) / (1 - settings.warmup)  # Below 0, only the base VAE.

    # Hu's Equation 4. c comes from the prior at first, and then from the discriminator.
    log_q_RxSxK = model.log_q(unlabelled.features_RxSxZ) * (joint >= 0)
    c_RxSxK = jax.nn.one_hot(jax.random.categorical(keys[0], log_q_RxSxK), model.classes)
    q_z = _posterior(model, unlabelled.tokens_RxW, unlabelled.layout)
    nats, kl = map(unlabelled.mean, model.autoencode(unlabelled, q_z, c_RxSxK, candidates, keys[1]))

    # Hu's Equation 9.
    log_q_Rx1xK = model.log_q(labelled.features_RxSxZ, keys[2])
    supervised = labelled.mean(cross_entropy(c_Rx1xK, log_q_Rx1xK))

    def of_samples() -> jax.Array:
        return sample_losses(model, batch, keys[3], _COLDEST**joint, settings.entropy_weight)

    attribute, code, unsupervised = jax.lax.cond(joint >= 0, of_samples, lambda: jnp.zeros(3))
    vae = nats + kl_weight(kl, settings.free_nats) * kl
    generator = vae + settings.lambda_c * attribute + settings.lambda_z * code  # Hu's Equation 8.
    discriminator = supervised + settings.lambda_u * unsupervised  # Hu's Equation 11.
    terms = {"reconstruction": nats, "kl": kl, "attribute": attribute, "supervised": supervised}
    return generator + discriminator, terms


def sample_losses(
    model: ConditionalVAE, batch: Batch, key: jax.Array, tau: jax.Array, entropy_weight: float
) -> jax.Array:
    """Hu's Equations 6, 7 and 10, on one generated sentence for each labelled one, of its class."""
    fixed = model.clone().bind(jax.lax.stop_gradient(model.variables))
    c_Rx1xK, length = batch.c_Rx1xK, batch.labelled.tokens_RxW.shape[1]
    z_Rx1xC = jax.random.normal(key, (len(c_Rx1xK), 1, model.latent_size))
    soft_RxWxV = soft_sentences(model.vae, model.join(z_Rx1xC, c_Rx1xK)[:, 0], length, tau)
    written = Text.of(batch.frozen, _closed(soft_RxWxV.argmax(axis=-1)), slots=1)

    # The generator learns to write what discriminator and encoder read as its c and its z.
    features_Rx1xZ, _ = batch.frozen.encode(soft_RxWxV, written.layout)
    attribute_Rx1 = cross_entropy(c_Rx1xK, fixed.log_q(features_Rx1xZ))
    code_Rx1 = -gaussian.log_density(z_Rx1xC, *_posterior(fixed, soft_RxWxV, written.layout))
    # The discriminator learns from the finished sentences, and to be sure of itself.
    log_q_Rx1xK = model.log_q(written.features_RxSxZ)
    target_Rx1xK = c_Rx1xK + entropy_weight * jnp.exp(log_q_Rx1xK)
    losses = attribute_Rx1, code_Rx1, cross_entropy(target_Rx1xK, log_q_Rx1xK)
    return jnp.stack([batch.labelled.mean(values_Rx1) for values_Rx1 in losses])


def soft_sentences(vae: PretrainVAE, v_BxZ: jax.Array, length: int, tau: jax.Array) -> jax.Array:
    """Hu's Equation 2: distributions [B, length, V] in place of tokens, each fed back as it is.

    No gradient flows back through that feedback, where each step would multiply it by 1 / tau.
    """
    allowed_V = (jnp.arange(vae.vocab_size) > UNKNOWN).at[vae.start].set(False).at[END].set(True)

    def write(carry: tuple, position: jax.Array) -> tuple[tuple, jax.Array]:
        previous_BxV, caches = carry
        position_B = jnp.full(len(v_BxZ), position)
        logits_BxV, caches = vae.decode_step(previous_BxV, position_B, v_BxZ, caches)
        soft_BxV = jax.nn.softmax(logits_BxV / tau, where=allowed_V)
        return (jax.lax.stop_gradient(soft_BxV), caches), soft_BxV

    start_BxV = jax.nn.one_hot(jnp.full(len(v_BxZ), vae.start), vae.vocab_size)
    start = start_BxV, vae.empty_caches(len(v_BxZ), length)
    return jax.lax.scan(write, start, jnp.arange(length))[1].swapaxes(0, 1)


def _posterior(model: ConditionalVAE, tokens: jax.Array, layout: Layout) -> tuple:
    """q(z|x). Unlike S-VAE's encoder, this one is not told the class."""
    v_RxSxZ, _ = model.vae.encode(tokens, layout)
    return model.posterior(v_RxSxZ, jnp.zeros((*v_RxSxZ.shape[:2], model.classes)))


def _closed(tokens_RxW: jax.Array) -> jax.Array:
    """Each row up to its first END, which is at the last place if it has none."""
    tokens_RxW = tokens_RxW.at[:, -1].set(END)
    end_RxW = tokens_RxW == END
    return jnp.where(jnp.cumsum(end_RxW, axis=1) > end_RxW, PAD, tokens_RxW)
