"""Layers whose weights are frozen. These lie in the collection `base`, under published names."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp

from ppvae_jax.backbone.layers import Dense, flat_dot

# A new layer that changes nothing until it is trained.
zero_dense = functools.partial(Dense, kernel_init=nn.initializers.zeros)


class Linear(nn.Module):
    """With a `rank`, a trained product of two thin matrices is added (LoRA; Hu et al., 2022)."""

    rank: int = 0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        weight, bias = (each.astype(x.dtype) for each in _frozen(self))
        y = flat_dot(x, weight) + bias
        if self.rank:
            thin = Dense(self.rank, use_bias=False, dtype=x.dtype, name="down")(x)
            y += zero_dense(len(bias), use_bias=False, dtype=x.dtype, name="up")(thin)
        return y


class Norm(nn.Module):
    epsilon: float

    def __call__(self, x: jax.Array) -> jax.Array:
        unit = jax.nn.standardize(x.astype(jnp.float32), epsilon=self.epsilon)
        weight, bias = _frozen(self)
        return (unit * weight + bias).astype(x.dtype)


def table(module: nn.Module, name: str) -> jax.Array:
    """One of a module's embeddings, [N, D]."""
    return jnp.asarray(module.get_variable("base", name)["weight"])


def _frozen(layer: nn.Module) -> list[jax.Array]:
    return [layer.get_variable("base", kind) for kind in ("weight", "bias")]
