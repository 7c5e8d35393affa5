"""Fluency, as a pretrained GPT-2's perplexity. Like the judge, it only measures."""

import functools
import math
import pathlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ppvae_jax.backbone.published import gpt2, hub
from ppvae_jax.data import packing
from ppvae_jax.data.words import natural

_BATCH = 25


def find(name: str) -> pathlib.Path:
    """The folder of a GPT-2. Another model is refused before its weights are fetched."""
    gpt2.read_config(hub.preview(name))
    return hub.find(name)


class Fluency:
    def __init__(self, folder: pathlib.Path):
        self._module, base = gpt2.load(folder)
        self._params = jax.device_put({"base": base})
        self._tokenizer = hub.tokenizer(folder)

    def perplexity(self, sentences: Sequence[str]) -> float:
        """Per token. Each sentence is detokenised, lower-cased and alone after the start token."""
        start = self._tokenizer.get_vocab()[gpt2.START]
        encodings = self._tokenizer.encode_batch([natural(s).lower() for s in sentences])
        rows = [[start, *encoding.ids] for encoding in encodings]
        length_N = np.array([len(encoding.ids) for encoding in encodings])
        nll = functools.partial(_total_nll, self._module, self._params)
        return math.exp(packing.map_batches(nll, rows, _BATCH, length_N).sum() / length_N.sum())


@functools.partial(jax.jit, static_argnames="module")
def _total_nll(module: gpt2.GPT2, params: Any, tokens_BxW: jax.Array, length_B: Any) -> jax.Array:
    module, width = module.bind(params), tokens_BxW.shape[1] - 1
    position_W, mask_1xWxW = jnp.arange(width), jnp.tri(width, dtype=bool)[None]
    with jax.default_matmul_precision("highest"):  # Or a TPU would measure in bfloat16.
        features, _ = module(tokens_BxW[:, :-1], position_W, mask_1xWxW)
        logits_BxWxV = module.logits(features)
    nll_BxW = optax.softmax_cross_entropy_with_integer_labels(logits_BxWxV, tokens_BxW[:, 1:])
    return nll_BxW.sum(axis=1, where=position_W < length_B[:, None])
