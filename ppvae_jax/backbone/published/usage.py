"""How a sentence encoder is to be used, as the files of `sentence-transformers` prescribe."""

import pathlib
import re
from typing import Any, NamedTuple

from ppvae_jax.backbone.published import hub
from ppvae_jax.errors import UserError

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


class Usage(NamedTuple):
    """The defaults are MiniLM's. They hold for a stored model that records no others."""

    first_token: bool = False  # Whether its state is the embedding. Otherwise the mean state is.
    max_tokens: int = 256
    lower_case: bool = False
    prefix: str = ""  # Of every text.


# So that a copy of these needs no more than `hub.FILES`.
_KNOWN = {hub.MINILM: Usage(), hub.MULTILINGUAL_MINILM: Usage(max_tokens=128)}


def preview(name: str) -> tuple[pathlib.Path, Usage]:
    """`hub.preview`, and the usage. It refuses one that `Bert` cannot follow."""
    folder = hub.preview(name, () if name in _KNOWN else _FILES)
    paths = [folder / file for file in _FILES]
    found: list[Any] = [hub.read_json(path) if path.exists() else {} for path in paths]
    try:
        return folder, _usage(folder, _KNOWN.get(name, Usage()), *found)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"The sentence-transformers files in {folder} are damaged.") from error


def _usage(
    folder: pathlib.Path,
    usual: Usage,
    modules: Any,
    pooling: Any,
    reading: Any,
    model: Any,
    tokenizer: Any,
) -> Usage:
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
    prefix = model["prompts"][name] if (name := model.get("default_prompt_name")) else ""
    if prefix:
        hub.require(folder, pooling, include_prompt=[True])
    most = reading.get("max_seq_length") or tokenizer.get("model_max_length") or usual.max_tokens
    return Usage(mode == "cls", int(most), bool(reading.get("do_lower_case")), prefix)
