"""Equation 7: greedy decoding of many latents, as one jitted loop over a key-value cache.

A fixed number of lanes each write one sentence. A lane that ends its sentence takes the next
latent at once, so short sentences do not wait for long ones.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, PartitionSpec

from ppvae_jax.backbone.layers import Cache
from ppvae_jax.backbone.modules import PretrainVAE
from ppvae_jax.data.tokenizer import END, PAD, UNKNOWN
from ppvae_jax.runtime.mesh import AXES


class _Lanes(NamedTuple):
    sentence_B: jax.Array  # Which sentence each lane is writing.
    position_B: jax.Array
    previous_B: jax.Array
    caches: list[Cache]
    tokens_NxT: jax.Array


@functools.partial(jax.jit, static_argnames=("vae", "max_tokens", "lanes", "mesh"))
def decode(
    vae: PretrainVAE,
    params: Any,
    z_NxZ: jax.Array,
    wanted_N: jax.Array,
    max_tokens: int,
    lanes: int,
    mesh: Mesh,
) -> jax.Array:
    """Token ids [N, max_tokens]. Each device decodes its own share, in a loop of its own.

    `wanted_N` is false for the rows at the end that only fill up the shape.
    """

    def share(params: Any, z_NxZ: jax.Array, wanted_N: jax.Array) -> jax.Array:
        return greedy(vae.bind(params), z_NxZ, wanted_N.sum(), max_tokens, lanes)

    split, whole = PartitionSpec(AXES), PartitionSpec()
    return jax.shard_map(
        share, mesh=mesh, in_specs=(whole, split, split), out_specs=split, check_vma=False
    )(params, z_NxZ, wanted_N)


def greedy(
    vae: PretrainVAE, z_NxZ: jax.Array, count: jax.Array, max_tokens: int, lanes: int
) -> jax.Array:
    """Decodes the first `count` latents. `vae` is bound to its parameters."""

    def write_token(state: _Lanes) -> _Lanes:
        sentence_B, position_B, previous_B, caches, tokens_NxT = state
        logits_BxV, caches = vae.decode_step(previous_B, position_B, z_NxZ[sentence_B], caches)
        token_B = _likeliest(logits_BxV, may_end_B=position_B > 0)
        tokens_NxT = tokens_NxT.at[sentence_B, position_B].set(token_B, mode="drop")
        done_B = (token_B == END) | (position_B == max_tokens - 1)
        return _Lanes(
            jnp.where(done_B, sentence_B.max() + jnp.cumsum(done_B), sentence_B),
            jnp.where(done_B, 0, position_B + 1),
            jnp.where(done_B, END, token_B),
            caches,  # What an earlier sentence left there is masked, then overwritten.
            tokens_NxT,
        )

    start = _Lanes(
        jnp.arange(lanes),
        jnp.zeros(lanes, jnp.int32),
        jnp.full(lanes, END, jnp.int32),
        vae.empty_caches(lanes, max_tokens),
        jnp.full((len(z_NxZ), max_tokens), PAD, jnp.int32),
    )
    return jax.lax.while_loop(lambda s: s.sentence_B.min() < count, write_token, start).tokens_NxT


def _likeliest(logits_BxV: jax.Array, may_end_B: jax.Array) -> jax.Array:
    """Never padding or the unknown word, and no empty sentence."""
    word_V = jnp.arange(logits_BxV.shape[-1])
    allowed_BxV = (word_V > UNKNOWN) | ((word_V == END) & may_end_B[:, None])
    return jnp.argmax(jnp.where(allowed_BxV, logits_BxV, -jnp.inf), axis=-1)
