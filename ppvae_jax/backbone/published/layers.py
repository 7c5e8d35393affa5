"""Layers whose weights are frozen. These lie in the collection `base`, under published names."""

import functools
import pathlib
from collections.abc import Iterable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict

from ppvae_jax.backbone.layers import Dense, flat_dot
from ppvae_jax.errors import UserError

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


def require_layers(folder: pathlib.Path, base: dict[str, Any], layers: Iterable[str]) -> None:
    """Refuses weights that have other names, or fewer blocks, than their config says."""
    if missing := {f"{layer}.weight" for layer in layers} - set(flatten_dict(base, sep=".")):
        raise UserError(f"The weights in {folder} lack {min(missing)}.")


def _frozen(layer: nn.Module) -> list[jax.Array]:
    return [layer.get_variable("base", kind) for kind in ("weight", "bias")]
