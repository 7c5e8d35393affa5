"""Equation 2, the terms that a short budget adds to it, and the critic's loss."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from ppvae_jax import gaussian
from ppvae_jax.backbone.modules import PretrainVAE
from ppvae_jax.backbone.softmax import Candidates
from ppvae_jax.data.packing import Layout
from ppvae_jax.data.tokenizer import END, UNKNOWN

Score = Callable[[jax.Array], jax.Array]  # The critic with its parameters: [..., Z] -> [...].


def pretrain_loss(
    vae: PretrainVAE,
    critic: Score,
    tokens_RxW: jax.Array,
    layout: Layout,
    key: jax.Array,
    config: ConfigDict,
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Equation 2: -E[log p(x|z)] + lambda * D(Q(z), p(z)), plus a KL and a bag-of-words term.

    `vae` is bound to its parameters. Returns the loss and its terms.
    """
    posterior_key, prior_key, softmax_key = jax.random.split(key, 3)
    z_RxSxZ, kl_RxS = posterior(vae, tokens_RxW, layout, posterior_key, config.word_mask)
    candidates = Candidates.draw(softmax_key, vae.vocab_size, config.softmax_samples)
    token_RxW, sentence_RxS = layout.token_RxW, layout.sentence_RxS

    nll_RxW = reconstruction(vae, tokens_RxW, layout, z_RxSxZ, candidates)
    terms = {"reconstruction": nll_RxW.mean(where=token_RxW), "kl": kl_RxS.mean(where=sentence_RxS)}
    loss = terms["reconstruction"] + config.kl_weight * terms["kl"]
    if config.critic_weight:
        prior_RxSxZ = jax.random.normal(prior_key, z_RxSxZ.shape)
        terms["divergence"] = (critic(prior_RxSxZ) - critic(z_RxSxZ)).mean(where=sentence_RxS)
        loss += config.critic_weight * terms["divergence"]
    if config.bag_weight:
        nll_RxW = bag_of_words(vae, tokens_RxW, layout, z_RxSxZ, candidates)
        terms["bag_of_words"] = nll_RxW.mean(where=tokens_RxW > END)
        loss += config.bag_weight * terms["bag_of_words"]
    return loss, terms


def critic_loss(
    critic: Score, z_RxSxZ: jax.Array, sentence_RxS: jax.Array, key: jax.Array, config: ConfigDict
) -> jax.Array:
    """Wasserstein divergence (Wu et al., 2018): E[D(z)] - E[D(prior)] + k * E[|grad D|^p]."""
    prior_key, mix_key = jax.random.split(key)
    prior_RxSxZ = jax.random.normal(prior_key, z_RxSxZ.shape)
    mix_RxSx1 = jax.random.uniform(mix_key, sentence_RxS.shape)[..., None]
    between_RxSxZ = mix_RxSx1 * prior_RxSxZ + (1 - mix_RxSx1) * z_RxSxZ
    slope_RxSxZ = jax.grad(lambda z: critic(z).sum())(between_RxSxZ)
    penalty_RxS = config.critic_k * jnp.sum(slope_RxSxZ**2, axis=-1) ** (config.critic_p / 2)
    return (critic(z_RxSxZ) - critic(prior_RxSxZ) + penalty_RxS).mean(where=sentence_RxS)


def posterior(
    vae: PretrainVAE, tokens_RxW: jax.Array, layout: Layout, key: jax.Array, word_mask: float
) -> tuple[jax.Array, jax.Array]:
    """z ~ q(z|x) and its KL to the prior, with a share of the words hidden from the encoder."""
    mask_key, noise_key = jax.random.split(key)
    hidden_RxW = jax.random.bernoulli(mask_key, word_mask, tokens_RxW.shape) & (tokens_RxW > END)
    mean, log_var = vae.encode(jnp.where(hidden_RxW, UNKNOWN, tokens_RxW), layout)
    return gaussian.sample(noise_key, mean, log_var), gaussian.kl_to_prior(mean, log_var)


def reconstruction(
    vae: PretrainVAE, tokens_RxW: jax.Array, layout: Layout, z: jax.Array, candidates: Candidates
) -> jax.Array:
    """-log p(token | z, the tokens before it), for each token."""
    features_RxWxD = vae.decode(tokens_RxW, layout, z)
    products_RxWxC = vae.products(features_RxWxD, candidates.word_C)
    partition_RxW = candidates.log_partition(products_RxWxC, vae.word_bias)
    return candidates.cross_entropy(
        partition_RxW, vae.logit(features_RxWxD, tokens_RxW), tokens_RxW
    )


def bag_of_words(
    vae: PretrainVAE, tokens_RxW: jax.Array, layout: Layout, z: jax.Array, candidates: Candidates
) -> jax.Array:
    """-log p(token | z), for each token. It lays sentences of like meaning side by side."""
    features_RxSxD = vae.bag_of_words(z)
    products_RxSxC = vae.products(features_RxSxD, candidates.word_C)
    partition_RxS = candidates.log_partition(products_RxSxC, vae.word_bias)
    partition_RxW = layout.spread(partition_RxS[..., None])[..., 0]
    logit_RxW = vae.logit(layout.spread(features_RxSxD), tokens_RxW)
    return candidates.cross_entropy(partition_RxW, logit_RxW, tokens_RxW)
