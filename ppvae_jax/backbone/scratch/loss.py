"""Equation 2, the terms that our recipe adds to it, and the critic's loss.

Shapes: R rows of W tokens and S sentences, as `data/packing.py` lays them out; latents of size Z.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from ppvae_jax import gaussian
from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.backbone.scratch.softmax import Candidates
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
    """Equation 2: -E[log p(x|z)] + lambda * D(Q(z), p(z)), plus Equation 1's KL term.

    lambda is `critic_weight`. The paper's recipe has no KL term, word mask, blur or sampled
    softmax, and ours no critic. `vae` is bound to its parameters. Returns the loss and its terms.
    """
    posterior_key, prior_key, softmax_key, blur_key = jax.random.split(key, 4)
    token_RxW, sentence_RxS = layout.token_RxW, layout.sentence_RxS

    # -E[log p(x|z)], for one z from q(z|x).
    z_RxSxZ, kl_RxS = posterior(vae, tokens_RxW, layout, posterior_key, config.word_mask)
    candidates = Candidates.draw(softmax_key, vae.vocab_size, config.softmax_samples)
    hint_RxSxZ = gaussian.blur(blur_key, z_RxSxZ, config.blur_share)
    nll_RxW = reconstruction(vae, tokens_RxW, layout, hint_RxSxZ, candidates)
    terms = {"reconstruction": nll_RxW.mean(where=token_RxW), "kl": kl_RxS.mean(where=sentence_RxS)}
    loss = terms["reconstruction"] + config.kl_weight * terms["kl"]

    # D(Q(z), p(z)): how much higher the critic scores the prior's draws than the encoder's.
    if config.critic_weight:
        prior_RxSxZ = jax.random.normal(prior_key, z_RxSxZ.shape)
        terms["divergence"] = (critic(prior_RxSxZ) - critic(z_RxSxZ)).mean(where=sentence_RxS)
        loss += config.critic_weight * terms["divergence"]
    return loss, terms


def critic_loss(
    critic: Score, z_RxSxZ: jax.Array, sentence_RxS: jax.Array, key: jax.Array, config: ConfigDict
) -> jax.Array:
    """Wasserstein divergence (Wu et al., 2018): E[D(z)] - E[D(prior)] + k * E[|grad D|^p].

    As in the authors' code, the last term is the mean of its values at z and at the prior's draws.
    """
    prior_RxSxZ = jax.random.normal(key, z_RxSxZ.shape)
    slope_2xRxSxZ = jax.grad(lambda z: critic(z).sum())(jnp.stack([z_RxSxZ, prior_RxSxZ]))
    power_2xRxS = jnp.sum(slope_2xRxSxZ**2, axis=-1) ** (config.critic_p / 2)
    penalty_RxS = config.critic_k * power_2xRxS.mean(axis=0)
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
    """-log p(token | z, the tokens before it), [R, W], under the softmax over `candidates`."""
    features_RxWxD = vae.decode(tokens_RxW, layout, z)
    products_RxWxC = vae.products(features_RxWxD, candidates.word_C)
    partition_RxW = candidates.log_partition(products_RxWxC, vae.word_bias)
    return candidates.cross_entropy(
        partition_RxW, vae.logit(features_RxWxD, tokens_RxW), tokens_RxW
    )
