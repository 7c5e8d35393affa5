"""GPT-2 (Radford et al., 2019), for packed rows or one cached token at a time."""

import pathlib
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ppvae_jax.backbone.layers import Cache, attend, flat_dot
from ppvae_jax.backbone.published import hub
from ppvae_jax.backbone.published.layers import Linear, Norm, require_layers, table, zero_dense

START = "<|endoftext|>"  # It both begins and ends a text.
# Of its arrays, but for the causal masks and the tied head.
_NAMES = r"(?:transformer\.)?(w[tp]e|ln_f|h\.\d+\.(?:ln_\d|\w+\.c_\w+))\.(\w+)"
_EPSILON = 1e-5
_SUPPORTED: dict[str, tuple] = dict(
    activation_function=("gelu_new", "gelu_pytorch_tanh"),
    layer_norm_epsilon=(_EPSILON,),
    scale_attn_weights=(True,),
    scale_attn_by_inverse_layer_idx=(False,),
    tie_word_embeddings=(True,),
)


class GPT2(nn.Module):
    width: int
    layers: int
    heads: int
    rank: int = 0  # Of its adapters. With any, it also takes a latent.
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self,
        tokens_RxW: jax.Array,
        position_RxW: jax.Array,
        mask_RxWxT: jax.Array,
        z_RxWxZ: jax.Array | None = None,
        caches: list[Cache] | None = None,
    ) -> tuple[jax.Array, list[Cache]]:
        """The features [R, W, D] for the softmax. Given caches, W is 1, and they gain its keys."""

        def hint(name: str) -> jax.Array | float:
            if z_RxWxZ is None:
                return 0.0
            return zero_dense(self.width, dtype=self.dtype, name=f"{name}_latent")(z_RxWxZ)

        def linear(name: str, x: jax.Array) -> jax.Array:
            return Linear(self.rank, name=name)(x)

        x = (table(self, "wte")[tokens_RxW] + table(self, "wpe")[position_RxW]).astype(self.dtype)
        new_caches = []
        for i in range(self.layers):
            h, cache = f"h_{i}", caches[i] if caches else None
            x += hint(h)
            qkv = linear(f"{h}_attn_c_attn", Norm(_EPSILON, name=f"{h}_ln_1")(x))
            mixed, cache = attend(
                jnp.split(qkv, 3, -1), self.heads, position_RxW, mask_RxWxT, cache
            )
            x += linear(f"{h}_attn_c_proj", mixed)
            hidden = linear(f"{h}_mlp_c_fc", Norm(_EPSILON, name=f"{h}_ln_2")(x))
            x += linear(f"{h}_mlp_c_proj", nn.gelu(hidden))
            new_caches.append(cache)
        return Norm(_EPSILON, name="ln_f")(x + hint("ln_f")), new_caches

    def logits(self, features: jax.Array) -> jax.Array:
        """Float32, [..., V]."""
        words_VxD = table(self, "wte").astype(self.dtype)
        return flat_dot(features, words_VxD.T, preferred_element_type=jnp.float32)

    def empty_caches(self, batch: int, length: int) -> list[Cache]:
        zeros = jnp.zeros((batch, self.heads, length, self.width // self.heads), self.dtype)
        return [Cache(zeros, zeros)] * self.layers


def read_config(folder: pathlib.Path) -> GPT2:
    with hub.settings(folder, "gpt2", **_SUPPORTED) as settings:
        return GPT2(settings["n_embd"], settings["n_layer"], settings["n_head"])


def load(folder: pathlib.Path) -> tuple[GPT2, dict[str, Any]]:
    """The module, and its `base`."""
    module, base = read_config(folder), hub.weights(folder, _NAMES)
    require_layers(folder, base, ["wte", f"h_{module.layers - 1}_mlp_c_proj"])
    return module, base
