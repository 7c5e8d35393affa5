"""The two families of language model that can be adapted. Only this file tells them apart."""

import pathlib
from collections.abc import Sequence
from typing import Any, Protocol

import jax
import tokenizers
from jax.sharding import Mesh

from ppvae_jax.backbone.layers import Cache
from ppvae_jax.backbone.lm import adapted_llama
from ppvae_jax.backbone.published import gpt2, hub, llama
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import mesh as meshes

_LINE_BREAK = "\N{LATIN CAPITAL LETTER C WITH DOT ABOVE}"  # As a vocabulary of bytes spells it.


class LanguageModel(Protocol):
    """A Flax module with adapters. Shapes: R rows of W tokens, each of which attends to T."""

    @property
    def width(self) -> int: ...

    def __call__(
        self,
        tokens_RxW: jax.Array,
        position_RxW: jax.Array,
        mask_RxWxT: jax.Array,
        z_RxWxZ: jax.Array,
        caches: list[Cache] | None = None,
    ) -> tuple[jax.Array, list[Cache]]:
        """The features [R, W, D] for the softmax. Given caches, W is 1, and they gain its keys."""

    def logits(self, features: jax.Array) -> jax.Array:
        """Float32, [..., V]."""

    def empty_caches(self, batch: int, length: int) -> list[Cache]: ...


Loaded = tuple[LanguageModel, dict[str, Any]]


def check(folder: pathlib.Path) -> None:
    """Refuses a model that cannot be adapted. It reads no weights."""
    (gpt2 if _is_gpt2(folder) else llama).read_config(folder)
    if not isinstance(hub.tokenizer(folder).decoder, tokenizers.decoders.ByteLevel):
        raise UserError(f"Cannot adapt the model in {folder}: its tokenizer is not byte-level.")


def load(
    folder: pathlib.Path,
    tokens: Sequence[str],
    rank: int,
    mesh: Mesh,
    precision: str,
    training: bool = False,
) -> Loaded:
    """The module, and its `base`, whose vocabulary is `tokens`.

    Our special tokens stand for one of the model's own that both begins and ends a text.
    """
    ids = hub.tokenizer(folder).get_vocab()

    def rows(boundary: str) -> list[int]:
        return [ids.get(token, ids[boundary]) for token in tokens]

    if _is_gpt2(folder):
        module, base = gpt2.load(folder)
        base["wte"]["weight"] = base["wte"]["weight"][rows(gpt2.START)]
        return module.clone(rank=rank, dtype=meshes.compute_dtype(mesh, precision)), base
    dtype = llama.compute_dtype(mesh, precision)
    transposed = training and meshes.is_cpu(mesh) and dtype == "bfloat16"
    return adapted_llama.load(folder, rows(_LINE_BREAK), ids["."], rank, dtype, transposed)


def _is_gpt2(folder: pathlib.Path) -> bool:
    return hub.settings(folder, "gpt2", *llama.TYPES)["model_type"] == "gpt2"
