"""Fluency, as a pretrained GPT-2's perplexity. Like the judge, it only measures."""

import functools
import itertools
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
from ppvae_jax.runtime import mesh as meshes

_BATCH = 25


class Fluency:
    def __init__(self, folder: pathlib.Path):
        self._module, base = gpt2.load(folder)
        self._params = jax.device_put({"base": base})
        self._tokenizer = hub.tokenizer(folder)

    def perplexity(self, sentences: Sequence[str]) -> float:
        """Per token. Each sentence is detokenised, lower-cased and alone after the start token."""
        start = self._tokenizer.get_vocab()[gpt2.START]
        encodings = self._tokenizer.encode_batch([natural(s).lower() for s in sentences])
        rows = sorted(([start, *encoding.ids] for encoding in encodings), key=len)
        nats = 0.0
        # Sentences of like length go together, in few shapes, so little is padded or compiled.
        for width, group in itertools.groupby(rows, lambda row: meshes.round_up(len(row), 4)):
            while batch := list(itertools.islice(group, _BATCH)):
                tokens_BxW = meshes.pad_rows(packing.pad(batch, width), _BATCH)
                nll_BxW = np.asarray(_next_token_nll(self._module, self._params, tokens_BxW))
                nats += sum(nll_BxW[i, : len(row) - 1].sum() for i, row in enumerate(batch))
        return math.exp(nats / sum(len(row) - 1 for row in rows))


@functools.partial(jax.jit, static_argnames="module")
def _next_token_nll(module: gpt2.GPT2, params: Any, tokens_BxW: jax.Array) -> jax.Array:
    module, width = module.bind(params), tokens_BxW.shape[1] - 1
    position_W, mask_1xWxW = jnp.arange(width), jnp.tri(width, dtype=bool)[None]
    with jax.default_matmul_precision("highest"):  # Or a TPU would measure in bfloat16.
        features, _ = module(tokens_BxW[:, :-1], position_W, mask_1xWxW)
        logits_BxWxV = module.logits(features)
    return optax.softmax_cross_entropy_with_integer_labels(logits_BxWxV, tokens_BxW[:, 1:])
