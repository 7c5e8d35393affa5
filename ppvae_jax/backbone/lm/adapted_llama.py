"""A whole Llama with adapters, and with the methods of `gpt2.GPT2`.

Its L blocks' weights are stacked, and one block is scanned over them, so it compiles only one.

Every text follows one frozen token, the sink, whose keys and values are computed once. A Llama
rests its spare attention on its first token (Xiao et al., 2024), and makes that one's features
huge. If adapters and latents reach those, training diverges.

Shapes are those of `published/llama.py`: the N = R * W tokens are columns.
"""

import functools
import pathlib
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax.backbone.layers import Cache, flat_dot
from ppvae_jax.backbone.published import llama

_ADAPTED = "q_proj", "v_proj", "o_proj", "down_proj"


class AdaptedLlama(nn.Module):
    """Until it is trained, it computes what the published model does after the sink."""

    config: llama.Config
    width: int
    rank: int

    @nn.compact
    def __call__(
        self,
        tokens_RxW: jax.Array,
        position_RxW: jax.Array,
        mask_RxWxT: jax.Array,
        z_RxWxZ: jax.Array,
        caches: list[Cache] | None = None,
    ) -> tuple[jax.Array, list[Cache]]:
        config, base = self.config, self.variables["base"]
        z_ZxN = z_RxWxZ.reshape(tokens_RxW.size, -1).T
        adapters = self.param("layers", functools.partial(_adapters, base["layers"], self.rank))
        hints = self.param("latent", nn.initializers.zeros, (config.layers, self.width, len(z_ZxN)))
        # In the scale of what they are added to, or they would drown the first block's input.
        hints = hints * base["layers"]["input_layernorm"]["weight"][..., None]

        def block(state: tuple, layer: tuple) -> tuple[tuple, None]:
            x_DxN, caches = state
            i, variables, hint_DxZ, sink = layer
            attend = functools.partial(_attend, position_RxW, mask_RxWxT, caches, i, sink)
            module = llama.Block(config, parent=None).bind(variables)
            return module(x_DxN, 1 + position_RxW.ravel(), attend, hint_DxZ @ z_ZxN), None

        start = llama.embed(base, tokens_RxW.ravel()), caches or []
        variables = {"base": base["layers"], "params": adapters}
        layers = jnp.arange(config.layers), variables, hints, base["sink_Lx2xKx1xE"]
        (x_DxN, caches), _ = jax.lax.scan(block, start, layers)
        features_DxN = llama.RMSNorm(config.epsilon, name="norm")(x_DxN)
        return features_DxN.T.reshape(*tokens_RxW.shape, -1), caches

    def logits(self, features: jax.Array) -> jax.Array:
        matrix_VxD = llama.output_matrix(self.config, self.variables["base"])
        # Merged with the transpose that made `features`, it would miss a CPU's fast kernel.
        return flat_dot(jax.lax.optimization_barrier(features), matrix_VxD.T)

    def empty_caches(self, batch: int, length: int) -> list[Cache]:
        """One for all blocks, with each one's heads in turn, so that the scan writes in place."""
        config = self.config
        zeros = jnp.zeros((batch, config.layers * config.key_heads, length, config.head_size))
        return [Cache(zeros, zeros)]


def _attend(
    position_RxW: jax.Array,
    mask_RxWxT: jax.Array,
    caches: list[Cache],
    layer: jax.Array,
    sink_2xKx1xE: jax.Array,
    *qkv: jax.Array,
) -> tuple[jax.Array, list[Cache]]:
    """A `llama.Attend`: to the sink, and to the row's tokens, which may be in the cache."""
    query, *seen = (x.reshape(*position_RxW.shape, *x.shape[1:]) for x in qkv)
    if caches:
        rows, _, heads, _ = seen[0].shape
        here = jnp.arange(rows)[:, None], layer * heads + jnp.arange(heads), position_RxW
        stored = [old.at[here].set(new[:, 0]) for old, new in zip(caches[0], seen, strict=True)]
        key, value = (jax.lax.dynamic_slice_in_dim(x, layer * heads, heads, axis=1) for x in stored)
        caches = [Cache(*stored)]
    else:
        key, value = (x.swapaxes(1, 2) for x in seen)

    def row(query: jax.Array, key: jax.Array, value: jax.Array, mask_WxT: jax.Array) -> jax.Array:
        key, value = (jnp.concat(x, axis=1) for x in zip(sink_2xKx1xE, (key, value), strict=True))
        mask_WxT = jnp.pad(mask_WxT, ((0, 0), (1, 0)), constant_values=True)
        return llama.attention(query, key, value, mask_WxT)[0]

    return jax.vmap(row)(query, key, value, mask_RxWxT).reshape(qkv[0].shape), caches


@functools.partial(jax.jit, static_argnames="config")
def _sinks(config: llama.Config, base: Any, x_Dx1: jax.Array) -> jax.Array:
    """Each block's key and value [L, 2, K, 1, E] of a first token, which sees only itself."""

    def attend(query: jax.Array, key: jax.Array, value: jax.Array) -> tuple[jax.Array, jax.Array]:
        stored_2xKx1xE = jnp.stack([key, value]).swapaxes(1, 2)
        return jnp.broadcast_to(value[:, :, None], query.shape), stored_2xKx1xE

    def block(x_Dx1: jax.Array, base: Any) -> tuple[jax.Array, jax.Array]:
        return llama.Block(config).bind({"base": base})(x_Dx1, jnp.zeros(1), attend)

    return jax.lax.scan(block, x_Dx1, base)[1]


def _adapters(base: Any, rank: int, key: jax.Array) -> dict[str, dict[str, jax.Array]]:
    """The `params` of all blocks' `llama.Linear`s, which change nothing yet."""
    adapters = {}
    for name, own_key in zip(_ADAPTED, jax.random.split(key, len(_ADAPTED)), strict=True):
        layers, outputs, inputs = base[name]["weight"].shape
        down = jax.random.normal(own_key, (layers, rank, inputs)) * inputs**-0.5
        adapters[name] = {"down": down, "up": jnp.zeros((layers, outputs, rank))}
    return adapters


def load(
    folder: pathlib.Path, rows: Sequence[int], sink: int, rank: int, dtype: Any, transposed: bool
) -> tuple[AdaptedLlama, dict[str, Any]]:
    """The module, and its `base`, with only these `rows` of the vocabulary, and the id `sink`.

    With `transposed`, it holds the blocks' matrices both ways. `llama.project` says why.
    """
    config, base = llama.load(folder, dtype)
    sink_Dx1 = np.float32(base["embed_tokens"]["weight"][sink, :, None])
    for name in {"embed_tokens", "lm_head"} & set(base):
        base[name]["weight"] = base[name]["weight"][rows].astype(np.float32)
    blocks = [base.pop(f"layers_{i}") for i in range(config.layers)]
    base["layers"] = jax.tree.map(lambda *arrays: llama.as_bits(np.stack(arrays)), *blocks)
    base["sink_Lx2xKx1xE"] = np.asarray(_sinks(config, base["layers"], sink_Dx1))
    for name, layer in base["layers"].items():
        if transposed and name.endswith("_proj"):
            layer["transposed"] = layer["weight"].mT.copy()
    return AdaptedLlama(config, len(base["norm"]["weight"]), rank), base
