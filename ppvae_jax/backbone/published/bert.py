"""BERT (Devlin et al., 2019) as a sentence encoder (Reimers and Gurevych, 2019), such as MiniLM."""

import functools
import itertools
import json
import pathlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from ppvae_jax.backbone.layers import attend
from ppvae_jax.backbone.published import hub
from ppvae_jax.backbone.published.layers import Linear, Norm, require_layers, table
from ppvae_jax.data import packing
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import mesh as meshes

_FILES = (
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "tokenizer_config.json",
)
_MODULES = ["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]
_FLAG = re.compile("pooling_mode_(.+?)(_tokens?)?")
_POOLINGS = "cls", "mean", "mean_sqrt_len"  # At length 1, the last two are the same.
_WIDTHS = 64, 256  # Tokens to a row, unless a text is longer. Attention is cheap in narrow ones.
_CPU_TOKENS, _ACCELERATOR_TOKENS = 256, 8_192  # That a device reads in one call.
_ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "gelu": functools.partial(nn.gelu, approximate=False),
    "gelu_new": nn.gelu,
    "gelu_pytorch_tanh": nn.gelu,
    "relu": nn.relu,
    "silu": nn.silu,
}
_SUPPORTED: dict[str, Any] = dict(
    hidden_act=_ACTIVATIONS, position_embedding_type=["absolute"], is_decoder=[False]
)
_NAMES = r"(?:bert\.)?((?:embeddings|encoder)\..+)\.(\w+)"  # Of the arrays that it needs.


class Usage(NamedTuple):
    """As its makers prescribe. The defaults are MiniLM's, and hold for a model that stores none."""

    first_token: bool = False  # Whether its state is the embedding. Otherwise the mean state is.
    max_tokens: int = 256
    lower_case: bool = False
    prefix: str = ""  # Of every text.


# So that a copy of these needs none of the `_FILES`.
_KNOWN = {hub.MINILM: Usage(), hub.MULTILINGUAL_MINILM: Usage(max_tokens=128)}


class Bert(nn.Module):
    width: int
    layers: int
    heads: int
    positions: int
    epsilon: float
    activation: str
    first_token: bool = False

    @nn.compact
    def __call__(self, tokens_RxW: jax.Array, text_RxW: jax.Array) -> jax.Array:
        """At each token, its text's embedding [R, W, D]: the pooled last state, at length 1.

        The tokens of one text have one number in `text_RxW`, and padding has 0.
        """

        def output(name: str, update: jax.Array, x: jax.Array) -> jax.Array:
            x += Linear(name=f"{name}_output_dense")(update)
            return Norm(self.epsilon, name=f"{name}_output_LayerNorm")(x)

        mask_RxWxW = (text_RxW[:, :, None] == text_RxW[:, None]) & (text_RxW[:, None] > 0)
        position_RxW = jnp.tril(mask_RxWxW, -1).sum(axis=2)
        x = table(self, "embeddings_word_embeddings")[tokens_RxW]
        x += table(self, "embeddings_position_embeddings")[position_RxW]
        x += table(self, "embeddings_token_type_embeddings")[0]
        x = Norm(self.epsilon, name="embeddings_LayerNorm")(x)
        for layer in (f"encoder_layer_{i}" for i in range(self.layers)):
            qkv = [Linear(name=f"{layer}_attention_self_{n}")(x) for n in ("query", "key", "value")]
            mixed, _ = attend(qkv, self.heads, position_RxW, mask_RxWxW, None)
            x = output(f"{layer}_attention", mixed, x)
            hidden = Linear(name=f"{layer}_intermediate_dense")(x)
            x = output(layer, _ACTIVATIONS[self.activation](hidden), x)
        pooled_RxWxW = mask_RxWxW & (position_RxW[:, None] == 0) if self.first_token else mask_RxWxW
        sum_RxWxD = pooled_RxWxW.astype(x.dtype) @ x
        return sum_RxWxD / (jnp.linalg.norm(sum_RxWxD, axis=2, keepdims=True) + 1e-12)


class Embedder:
    """From N texts as they were typed to their unit embeddings [N, D].

    Texts are packed several to a row, so one compiled shape serves all but the longest. A text
    that is too long loses its end.

        embed = Embedder.named(hub.MINILM, make_mesh())
        embed(["Where is my card?", "It has not arrived."])
    """

    def __init__(self, folder: pathlib.Path, used: Usage, mesh: Mesh):
        module, base = load(folder)
        self._module = module.clone(first_token=bool(used.first_token))
        self._variables = meshes.to_devices({"base": base}, meshes.replicated(mesh))
        self._usage, self._mesh = used, mesh
        self.width = module.width
        self._max_tokens = min(module.positions, max(used.max_tokens, 3))  # Two are special tokens.
        self._tokenizer = hub.tokenizer(folder)
        self._tokenizer.enable_truncation(self._max_tokens)

    @classmethod
    def named(cls, name: str, mesh: Mesh) -> "Embedder":
        """As its makers say to use it."""
        used = _usage_of(name)
        return cls(hub.find(name), used, mesh)

    @classmethod
    def pinned(cls, pinned: Mapping[str, Any], mesh: Mesh) -> "Embedder":
        """As a stored model has always used it."""
        return cls(hub.find_pinned(pinned), Usage(**pinned.get("usage", {})), mesh)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        read = [f"{self._usage.prefix}{text}" for text in texts]
        read = list(map(str.lower, read)) if self._usage.lower_case else read
        encodings = self._tokenizer.encode_batch_fast(read)
        ids = {number: each.ids for number, each in enumerate(encodings, start=1)}
        embeddings_NxD = np.zeros((1 + len(ids), self.width), np.float32)  # Padding's is first.
        tokens = _CPU_TOKENS if meshes.is_cpu(self._mesh) else _ACCELERATOR_TOKENS
        for least, width in itertools.pairwise((0, *_WIDTHS, self._max_tokens)):
            chosen = {n: each for n, each in ids.items() if least < len(each) <= width}
            if not chosen:
                continue
            packed = packing.pack_numbered(chosen, width, slots=width)
            rows = max(1, tokens // width) * self._mesh.size
            for start in range(0, len(packed), rows):
                batch_Rx2xW = meshes.pad_rows(packed[start : start + rows], rows)
                on_devices = meshes.to_devices(batch_Rx2xW, meshes.split(self._mesh))
                embedded_RxWxD = _embed(self._module, self._variables, on_devices)
                embeddings_NxD[batch_Rx2xW[:, 1]] = meshes.to_host(embedded_RxWxD)
        return embeddings_NxD[1:]


def _usage_of(name: str) -> Usage:
    """Refuses an encoder that we cannot run as prescribed, before its weights are fetched."""
    folder = hub.preview(name, () if name in _KNOWN else _FILES)
    read_config(folder)
    with hub.reading(f"A sentence-transformers file in {folder}"):
        paths = (folder / file for file in _FILES)
        found: list[Any] = [json.loads(p.read_bytes()) if p.exists() else {} for p in paths]
        modules, pooling, reading, model, tokenizer = found
        if modules:
            steps = [module["type"].rpartition(".")[2] for module in modules]
            hub.require(folder, {"architecture": steps}, architecture=_MODULES)
            if not pooling:
                raise UserError(f"{folder} lacks {_FILES[1]}. Copy it there.")
        # Older files have a flag for each mode, and newer ones name it.
        flags = (_FLAG.fullmatch(key) for key, on in pooling.items() if on)
        modes = pooling.get("pooling_mode") or [flag[1] for flag in flags if flag]
        mode = modes if isinstance(modes, str) else " and ".join(modes) or "mean"
        hub.require(folder, {**model, "pooling": mode}, pooling=_POOLINGS, truncate_dim=[None])
        prefix = model["prompts"][key] if (key := model.get("default_prompt_name")) else ""
        if prefix:
            hub.require(folder, pooling, include_prompt=[True])
        most = reading.get("max_seq_length") or tokenizer.get("model_max_length")
        most = int(most or _KNOWN.get(name, Usage()).max_tokens)
        return Usage(mode == "cls", most, bool(reading.get("do_lower_case")), prefix)


def pin(name: str) -> dict[str, Any]:
    """`hub.pin`, and the encoder's `usage` unless that is the default."""
    used = _usage_of(name)
    return hub.pin(name) | ({} if used == Usage() else {"usage": used._asdict()})


def read_config(folder: pathlib.Path) -> Bert:
    with hub.settings(folder, "bert", **_SUPPORTED) as settings:
        return Bert(
            width=settings["hidden_size"],
            layers=settings["num_hidden_layers"],
            heads=settings["num_attention_heads"],
            positions=settings["max_position_embeddings"],
            epsilon=settings.get("layer_norm_eps", 1e-12),
            activation=settings.get("hidden_act", "gelu"),
        )


def load(folder: pathlib.Path) -> tuple[Bert, dict[str, Any]]:
    """The module, and its `base`."""
    module, base = read_config(folder), hub.weights(folder, _NAMES)
    last = f"encoder_layer_{module.layers - 1}_output_dense"
    require_layers(folder, base, ["embeddings_word_embeddings", last])
    for name, layer in base.items():
        if name.startswith("encoder"):  # PyTorch keeps a linear layer's matrix transposed.
            layer["weight"] = layer["weight"].T.copy()
    return module, base


@functools.partial(jax.jit, static_argnames="module")
def _embed(module: Bert, variables: Any, rows_Rx2xW: jax.Array) -> jax.Array:
    return module.bind(variables)(rows_Rx2xW[:, 0], rows_Rx2xW[:, 1])
