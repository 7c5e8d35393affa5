"""Beam search. Shapes: N latents, K beams for each, and B = N * K rows in the decoder."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from ppvae_jax.backbone.decoding import Rules, constrain
from ppvae_jax.backbone.modules import PretrainVAE
from ppvae_jax.data.tokenizer import END, PAD


@functools.partial(jax.jit, static_argnames=("vae", "rules", "beams"))
def search(vae: PretrainVAE, params: Any, z_NxZ: jax.Array, rules: Rules, beams: int) -> jax.Array:
    """The ids [N, max_tokens] of the likeliest sentence that it finds for each latent."""
    vae, count, z_BxZ = vae.bind(params), len(z_NxZ), z_NxZ.repeat(beams, axis=0)
    only_padding_V = jnp.where(jnp.arange(vae.vocab_size) == PAD, 0, -jnp.inf)

    def extend(position: jax.Array, state: tuple) -> tuple:
        log_p_NxK, tokens_BxT, caches = state
        position_B = jnp.full(len(z_BxZ), position)
        previous_B = jnp.where(position == 0, END, tokens_BxT[:, position - 1])
        logits_BxV, caches = vae.decode_step(previous_B, position_B, z_BxZ, caches)
        next_BxV = constrain(jax.nn.log_softmax(logits_BxV), previous_B, position_B, rules)
        next_BxV = jnp.where((tokens_BxT == END).any(1, keepdims=True), only_padding_V, next_BxV)
        longer_BxV = log_p_NxK.reshape(-1, 1) + next_BxV
        log_p_NxK, choice_NxK = jax.lax.top_k(longer_BxV.reshape(count, -1), beams)
        parent_NxK, token_NxK = jnp.divmod(choice_NxK, vae.vocab_size)
        parent_B = (parent_NxK + beams * jnp.arange(count)[:, None]).ravel()
        tokens_BxT, caches = jax.tree.map(lambda x: x[parent_B], (tokens_BxT, caches))
        return log_p_NxK, tokens_BxT.at[:, position].set(token_NxK.ravel()), caches

    start = (
        jnp.full((count, beams), -jnp.inf).at[:, 0].set(0),  # Or all beams would be the same.
        jnp.full((len(z_BxZ), rules.max_tokens), PAD, jnp.int32),
        vae.empty_caches(len(z_BxZ), rules.max_tokens),
    )
    return jax.lax.fori_loop(0, rules.max_tokens, extend, start)[1][::beams]
