"""GPT-2 (Radford et al., 2019) in Flax, for published weights."""

import json
import pathlib
import re
from typing import Any

import flax.linen as nn
import flax.traverse_util
import jax
import jax.numpy as jnp


class Block(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x_BxWxD: jax.Array) -> jax.Array:
        shape, width = x_BxWxD.shape, x_BxWxD.shape[-1]
        qkv = nn.Dense(3 * width, name="attn_c_attn")(_norm("ln_1")(x_BxWxD))
        query, key, value = jnp.split(qkv.reshape(*shape[:2], 3 * self.heads, -1), 3, axis=2)
        mixed = jax.nn.dot_product_attention(query, key, value, is_causal=True)
        x = x_BxWxD + nn.Dense(width, name="attn_c_proj")(mixed.reshape(shape))
        hidden = nn.gelu(nn.Dense(4 * width, name="mlp_c_fc")(_norm("ln_2")(x)))
        return x + nn.Dense(width, name="mlp_c_proj")(hidden)


class GPT2(nn.Module):
    """Its layers have the names that they have in the published files."""

    vocab_size: int
    n_positions: int
    n_embd: int
    n_layer: int
    n_head: int

    @nn.compact
    def __call__(self, tokens_BxW: jax.Array) -> jax.Array:
        """The logits [B, W, V] of each next token."""
        words = nn.Embed(self.vocab_size, self.n_embd, name="wte")
        places = nn.Embed(self.n_positions, self.n_embd, name="wpe")
        x = words(tokens_BxW) + places(jnp.arange(tokens_BxW.shape[1]))
        for i in range(self.n_layer):
            x = Block(self.n_head, name=f"h_{i}")(x)
        return words.attend(_norm("ln_f")(x))


def load(folder: pathlib.Path) -> tuple[GPT2, Any]:
    """The module and its parameters, from `config.json` and `model.safetensors`."""
    import safetensors.numpy

    config = json.loads((folder / "config.json").read_text())
    sizes = ("vocab_size", "n_positions", "n_embd", "n_layer", "n_head")
    params = {}
    for name, array in safetensors.numpy.load_file(folder / "model.safetensors").items():
        # As in transformer.h.0.attn.c_attn.weight. Causal masks and a tied head do not match.
        pattern = r"(?:transformer\.)?(?:(h\.\d+)\.)?(w[tp]e|ln_\w|\w+\.c_\w+)\.(weight|bias)"
        if match := re.fullmatch(pattern, name):
            *layers, kind = (part.replace(".", "_") for part in match.groups() if part)
            weight = {"w": "embedding", "l": "scale"}.get(layers[-1][0], "kernel")
            params["params", *layers, weight if kind == "weight" else kind] = array
    return GPT2(*(config[size] for size in sizes)), flax.traverse_util.unflatten_dict(params)


def _norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-5, name=name)
