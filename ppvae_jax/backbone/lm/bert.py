"""BERT (Devlin et al., 2019) as a sentence encoder (Reimers and Gurevych, 2019), such as MiniLM."""

import pathlib
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ppvae_jax.backbone.layers import attend
from ppvae_jax.backbone.lm import published
from ppvae_jax.backbone.lm.layers import Linear, Norm, table
from ppvae_jax.data.tokenizer import PAD
from ppvae_jax.data.words import natural

_MOST_TOKENS = 256  # That MiniLM was trained to read.


class Bert(nn.Module):
    width: int
    layers: int
    heads: int
    epsilon: float

    @nn.compact
    def __call__(self, tokens_BxW: jax.Array) -> jax.Array:
        """Each row's embedding [B, D]: the mean of its tokens' last states, at length 1."""

        def output(name: str, update: jax.Array, x: jax.Array) -> jax.Array:
            x += Linear(name=f"{name}_output_dense")(update)
            return Norm(self.epsilon, name=f"{name}_output_LayerNorm")(x)

        token_BxW, position_W = tokens_BxW != PAD, jnp.arange(tokens_BxW.shape[1])
        x = table(self, "embeddings_word_embeddings")[tokens_BxW]
        x += table(self, "embeddings_position_embeddings")[position_W]
        x += table(self, "embeddings_token_type_embeddings")[0]
        x = Norm(self.epsilon, name="embeddings_LayerNorm")(x)
        for layer in (f"encoder_layer_{i}" for i in range(self.layers)):
            qkv = [Linear(name=f"{layer}_attention_self_{n}")(x) for n in ("query", "key", "value")]
            mixed, _ = attend(qkv, self.heads, position_W, token_BxW[:, None], None)
            x = output(f"{layer}_attention", mixed, x)
            hidden = Linear(name=f"{layer}_intermediate_dense")(x)
            x = output(layer, nn.gelu(hidden, approximate=False), x)
        sum_BxD = x.sum(axis=1, where=token_BxW[..., None])
        return sum_BxD / (jnp.linalg.norm(sum_BxD, axis=1, keepdims=True) + 1e-12)


class Reader:
    """Its tokenizer, which has BERT's own ids. Padding is 0 there too."""

    def __init__(self, folder: pathlib.Path):
        positions = published.settings(folder, "bert")["max_position_embeddings"]
        self._tokenizer = published.tokenizer(folder)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(min(positions, _MOST_TOKENS))

    def __call__(self, sentences: Sequence[str]) -> list[list[int]]:
        return [e.ids for e in self._tokenizer.encode_batch_fast(list(map(natural, sentences)))]


def load(folder: pathlib.Path) -> tuple[Bert, dict[str, Any]]:
    """The module, and its `base`."""
    settings = published.settings(folder, "bert")
    base: dict[str, Any] = {}
    for layer, kind, array in published.tensors(folder, "bert"):
        if layer.startswith(("embeddings_", "encoder_")):
            # PyTorch keeps a linear layer's matrix transposed.
            base.setdefault(layer, {})[kind] = array.T.copy() if "encoder_" in layer else array
    sizes = ("hidden_size", "num_hidden_layers", "num_attention_heads", "layer_norm_eps")
    return Bert(*(settings[size] for size in sizes)), base
