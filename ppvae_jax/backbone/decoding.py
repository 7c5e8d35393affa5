"""Equation 7: decoding many latents, as one jitted loop over a key-value cache.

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

_GROUP = 128  # Tokens to a group, when one is picked in two steps.
_DEEPEST = 16.0  # Nats below the likeliest token, under which a nucleus never reaches.


class Rules(NamedTuple):
    """What is fixed when a decoder is compiled."""

    max_tokens: int
    lanes: int
    writable: int  # Ids from here on are never written,
    space: int  # and no sentence ends on this one.
    temperature: float = 0.0  # 0 is greedy.
    top_p: float = 1.0
    beginning: tuple[int, ...] = ()  # Every sentence's first tokens.


class Orders(NamedTuple):
    """N sentences to write. Each brings its own luck, so no other has a say in it."""

    z_NxZ: Any
    luck_NxT: Any  # Uniform in [0, 1), one for each token.
    wanted_N: Any  # False for the rows at the end that only fill up the shape.


class _Lanes(NamedTuple):
    sentence_B: jax.Array  # Which sentence each lane is writing.
    position_B: jax.Array
    previous_B: jax.Array
    caches: list[Cache]
    tokens_NxT: jax.Array


@functools.partial(jax.jit, static_argnames=("vae", "rules", "mesh"))
def decode(vae: PretrainVAE, params: Any, orders: Orders, rules: Rules, mesh: Mesh) -> jax.Array:
    """Token ids [N, max_tokens]. Each device decodes its own share, in a loop of its own."""
    split, whole = PartitionSpec(AXES), PartitionSpec()
    return jax.shard_map(
        lambda params, orders: write(vae.bind(params), orders, rules),
        mesh=mesh,
        in_specs=(whole, split),
        out_specs=split,
        check_vma=False,
    )(params, orders)


def write(vae: PretrainVAE, orders: Orders, rules: Rules) -> jax.Array:
    """Decodes the wanted latents on one device. `vae` is bound to its parameters."""
    (z_NxZ, luck_NxT, wanted_N), lanes = orders, rules.lanes

    def write_token(state: _Lanes) -> _Lanes:
        sentence_B, position_B, previous_B, caches, tokens_NxT = state
        logits_BxV, caches = vae.decode_step(previous_B, position_B, z_NxZ[sentence_B], caches)
        logits_BxV = constrain(logits_BxV, previous_B, position_B, rules)
        if rules.temperature:
            logits_BxV = nucleus(logits_BxV / rules.temperature, rules.top_p)
            token_B = draw(logits_BxV, luck_NxT[sentence_B, position_B])
        else:
            token_B = likeliest(logits_BxV)
        tokens_NxT = tokens_NxT.at[sentence_B, position_B].set(token_B, mode="drop")
        done_B = (token_B == END) | (position_B == rules.max_tokens - 1)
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
        vae.empty_caches(lanes, rules.max_tokens),
        jnp.full(luck_NxT.shape, PAD, jnp.int32),
    )
    count = wanted_N.sum()
    return jax.lax.while_loop(lambda s: s.sentence_B.min() < count, write_token, start).tokens_NxT


def likeliest(logits_BxV: jax.Array) -> jax.Array:
    """`argmax`, the group first and then the token: a CPU vectorises a maximum, not its index."""
    logits_BxGxK = _grouped(logits_BxV)
    group_B = jnp.argmax(logits_BxGxK.max(axis=2), axis=1)
    return group_B * _GROUP + jnp.argmax(logits_BxGxK[jnp.arange(len(group_B)), group_B], axis=1)


def draw(logits_BxV: jax.Array, luck_B: jax.Array) -> jax.Array:
    """The token at which the cumulative probability passes `luck_B`.

    It finds the group first and then the token, which spares a running sum over the vocabulary.
    `jax.random.categorical` would need a random number for every token of it.
    """
    weight_BxGxK = jnp.exp(_grouped(logits_BxV - logits_BxV.max(axis=1, keepdims=True)))
    group_B, luck_B = _passes(weight_BxGxK.sum(axis=2), luck_B)
    member_B, _ = _passes(weight_BxGxK[jnp.arange(len(luck_B)), group_B], luck_B)
    return group_B * _GROUP + member_B


def nucleus(logits_BxV: jax.Array, top_p: float) -> jax.Array:
    """Rules out all but the likeliest tokens that together reach `top_p` (Holtzman et al., 2020).

    Their least logit is found by bisection, which is far quicker than sorting.
    """
    if top_p == 1:
        return logits_BxV
    p_BxV = jax.nn.softmax(logits_BxV)

    def raise_floor(i: jax.Array, floor_Bx1: jax.Array) -> jax.Array:
        higher_Bx1 = floor_Bx1 + _DEEPEST / 2 ** (i + 1)
        kept_Bx1 = p_BxV.sum(axis=1, where=logits_BxV >= higher_Bx1, keepdims=True)
        return jnp.where(kept_Bx1 >= top_p, higher_Bx1, floor_Bx1)

    lowest_Bx1 = logits_BxV.max(axis=1, keepdims=True) - _DEEPEST
    floor_Bx1 = jax.lax.fori_loop(0, 16, raise_floor, lowest_Bx1)
    return jnp.where(logits_BxV >= floor_Bx1, logits_BxV, -jnp.inf)


def _grouped(logits_BxV: jax.Array) -> jax.Array:
    padding = (0, 0), (0, -logits_BxV.shape[1] % _GROUP)
    padded = jnp.pad(logits_BxV, padding, constant_values=-jnp.inf)
    return padded.reshape(len(padded), -1, _GROUP)


def _passes(weight_BxK: jax.Array, luck_B: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Which weight the share `luck_B` of their sum falls into, and how far into it."""
    before_BxK = jnp.cumsum(weight_BxK, axis=1) - weight_BxK
    past_BxK = luck_B[:, None] * weight_BxK.sum(axis=1, keepdims=True) - before_BxK
    reached_BxK = (past_BxK >= 0) & (weight_BxK > 0)
    index_B = jnp.max(reached_BxK * jnp.arange(weight_BxK.shape[1]), axis=1)
    return index_B, (past_BxK / weight_BxK)[jnp.arange(len(luck_B)), index_B]


def constrain(
    logits_BxV: jax.Array, previous_B: jax.Array, position_B: jax.Array, rules: Rules
) -> jax.Array:
    """The beginning as given. Then never padding, the unknown word, a byte or an empty sentence."""
    token_V = jnp.arange(logits_BxV.shape[-1])
    blank_Bx1 = ((previous_B == END) | (previous_B == rules.space))[:, None]
    ordinary_V = (token_V > UNKNOWN) & (token_V < rules.writable)
    allowed_BxV = jnp.where((token_V == END) | (token_V == rules.space), ~blank_Bx1, ordinary_V)
    if rules.beginning:
        given_Bx1 = jnp.array(rules.beginning).take(position_B, fill_value=PAD)[:, None]
        allowed_BxV = jnp.where(given_Bx1 == PAD, allowed_BxV, token_V == given_Bx1)
    return jnp.where(allowed_BxV, logits_BxV, -jnp.inf)
