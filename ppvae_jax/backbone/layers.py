"""A GRU and a Transformer block that work on packed rows.

Flax's own cannot restart in the middle of a row, or decode each row at a position of its own.
Shapes: R rows of W tokens, each of which attends to T; D is the width.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


def flat_dot(x: jax.Array, kernel: jax.Array, *_: Any, **options: Any) -> jax.Array:
    """x @ kernel as one 2-D matmul. Given more axes, XLA copies the gradient to transpose it."""
    return jnp.matmul(x.reshape(-1, x.shape[-1]), kernel, **options).reshape(*x.shape[:-1], -1)


Dense = functools.partial(nn.Dense, dot_general=flat_dot)


class GRU(nn.Module):
    """A GRU along each row, whose state returns to zero wherever `restart_RxW` holds."""

    units: int
    reverse: bool
    dtype: Any

    @nn.compact
    def __call__(self, x_RxWxD: jax.Array, restart_RxW: jax.Array) -> jax.Array:
        shape = (self.units, 3 * self.units)
        kernel = self.param("kernel", nn.initializers.lecun_normal(), shape).astype(self.dtype)

        def step(h: jax.Array, inputs: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            from_x, restart = inputs
            h = jnp.where(restart[:, None], 0, h)
            x_reset, x_keep, x_new = jnp.split(from_x, 3, axis=-1)
            h_reset, h_keep, h_new = jnp.split(h @ kernel, 3, axis=-1)
            reset, keep = nn.sigmoid(x_reset + h_reset), nn.sigmoid(x_keep + h_keep)
            h = keep * h + (1 - keep) * jnp.tanh(x_new + reset * h_new)
            return h, h

        # What does not depend on the state is one large matmul, outside the scan.
        from_x = nn.Dense(3 * self.units, dtype=self.dtype, name="input")(x_RxWxD.swapaxes(0, 1))
        start = jnp.zeros_like(from_x[0, :, : self.units])
        _, h_WxRxU = jax.lax.scan(step, start, (from_x, restart_RxW.T), reverse=self.reverse)
        return h_WxRxU.swapaxes(0, 1)


class Cache(NamedTuple):
    """One block's keys and values for T tokens, in H heads of size E."""

    key_RxHxTxE: jax.Array
    value_RxHxTxE: jax.Array

    @property
    def length(self) -> int:
        return self.key_RxHxTxE.shape[2]


class Attention(nn.Module):
    """Multi-head self-attention. With no `width`, it is as wide as its input, and unprojected."""

    width: int | None
    heads: int
    dtype: Any

    @nn.compact
    def __call__(
        self, x: jax.Array, position_RxW: jax.Array, mask_RxWxT: jax.Array, cache: Cache | None
    ) -> tuple[jax.Array, Cache]:
        dense = functools.partial(Dense, use_bias=False, dtype=self.dtype)
        qkv = [dense(self.width or x.shape[-1], name=name)(x) for name in ("query", "key", "value")]
        mixed, cache = attend(qkv, self.heads, position_RxW, mask_RxWxT, cache)
        return dense(x.shape[-1], name="out")(mixed) if self.width else mixed, cache


def attend(
    qkv: Sequence[jax.Array],
    heads: int,
    position_RxW: jax.Array,
    mask_RxWxT: jax.Array,
    cache: Cache | None,
) -> tuple[jax.Array, Cache]:
    """Attention [R, W, D] from queries, keys and values of that shape, and the new cache.

    Given a cache, W is 1, and that token's key and value are written into it at its position.
    """
    rows, length, _ = qkv[0].shape
    query, key, value = (x.reshape(rows, length, heads, -1).swapaxes(1, 2) for x in qkv)
    if cache is not None:
        write = functools.partial(jax.lax.platform_dependent, tpu=_select, default=_scatter)
        key = write(cache.key_RxHxTxE, key, position_RxW[:, 0])
        value = write(cache.value_RxHxTxE, value, position_RxW[:, 0])
    scores_RxHxWxT = (query @ key.mT).astype(jnp.float32) * query.shape[-1] ** -0.5
    weights = nn.softmax(jnp.where(mask_RxWxT[:, None], scores_RxHxWxT, -1e9))
    mixed = (weights.astype(value.dtype) @ value).swapaxes(1, 2).reshape(rows, length, -1)
    return mixed, Cache(key, value)


def _scatter(cache_RxHxTxE: jax.Array, new_RxHx1xE: jax.Array, position_R: jax.Array) -> jax.Array:
    """Writes each row's entry at its position, in place, touching nothing else."""
    write = functools.partial(jax.lax.dynamic_update_slice_in_dim, axis=1)
    return jax.vmap(write)(cache_RxHxTxE, new_RxHx1xE, position_R)


def _select(cache_RxHxTxE: jax.Array, new_RxHx1xE: jax.Array, position_R: jax.Array) -> jax.Array:
    """The same in one pass over the cache, for a TPU, which may scatter one row at a time."""
    here_RxT = jnp.arange(cache_RxHxTxE.shape[2]) == position_R[:, None]
    return jnp.where(here_RxT[:, None, :, None], new_RxHx1xE, cache_RxHxTxE)


class Block(nn.Module):
    """Attention, then an MLP, each on a residual branch with a norm before or after it."""

    width: int | None  # Of attention.
    heads: int
    mlp_width: int  # 0 leaves one dense layer with its ReLU.
    post_norm: bool
    dtype: Any

    @nn.compact
    def __call__(
        self, x: jax.Array, position_RxW: jax.Array, mask_RxWxT: jax.Array, cache: Cache | None
    ) -> tuple[jax.Array, Cache]:
        def norm(x: jax.Array, here: bool) -> jax.Array:
            return nn.LayerNorm(dtype=self.dtype)(x) if here else x

        attention = Attention(self.width, self.heads, self.dtype, name="attention")
        update, cache = attention(norm(x, not self.post_norm), position_RxW, mask_RxWxT, cache)
        x = norm(x + update, self.post_norm)
        up = Dense(self.mlp_width or x.shape[-1], dtype=self.dtype, name="up")
        update = nn.relu(up(norm(x, not self.post_norm)))
        if self.mlp_width:
            update = Dense(x.shape[-1], dtype=self.dtype, name="down")(update)
        return norm(x + update, self.post_norm), cache


def sinusoids(length: int, width: int) -> jax.Array:
    """Position embeddings [length, width]. They are not learned, so any length works."""
    angle = np.arange(length)[:, None] * 10_000 ** -np.linspace(0, 1, width // 2, endpoint=False)
    return jnp.asarray(np.concat([np.sin(angle), np.cos(angle)], axis=-1), jnp.float32)
