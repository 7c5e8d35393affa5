"""Fluency, as a pretrained GPT-2's perplexity. Like the judge, it only measures."""

import functools
import importlib.util
import itertools
import math
import pathlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import optax
import tokenizers

from ppvae_jax.data import packing
from ppvae_jax.data.words import natural
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import gpt2
from ppvae_jax.runtime import mesh as meshes

_FILES = ("config.json", "model.safetensors", "tokenizer.json")
_BATCH = 25


def find(model: str) -> pathlib.Path:
    """A folder with a GPT-2's files: `model` itself, or its download from the Hugging Face Hub."""
    if not importlib.util.find_spec("safetensors"):
        raise UserError("fluency.model needs an extra. In the checkout: pip install '.[fluency]'")
    folder = pathlib.Path(model).expanduser()
    advice = f"Set fluency.model to a GPT-2 on the Hub, or to a folder with {', '.join(_FILES)}."
    if not folder.is_dir():
        import huggingface_hub

        try:
            folder = pathlib.Path(
                huggingface_hub.snapshot_download(model, allow_patterns=[*_FILES])
            )
        except Exception as error:  # The Hub's client raises its own, httpx's and Python's.
            raise UserError(f"Cannot fetch {model}: {type(error).__name__}. {advice}") from error
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise UserError(f"{model} lacks {', '.join(missing)}. {advice}")
    return folder


class Fluency:
    def __init__(self, folder: pathlib.Path):
        self._module, params = gpt2.load(folder)
        self._params = jax.device_put(params)
        self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    def perplexity(self, sentences: Sequence[str]) -> float:
        """Per token. Each sentence is detokenised, lower-cased and alone after the start token."""
        start = self._tokenizer.get_vocab()["<|endoftext|>"]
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
    logits_BxWxV = module.bind(params)(tokens_BxW[:, :-1])
    return optax.softmax_cross_entropy_with_integer_labels(logits_BxWxV, tokens_BxW[:, 1:])
