"""Other people's pretrained models: finding, fetching and reading their files."""

import hashlib
import json
import os
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import huggingface_hub as hub
import numpy as np
import safetensors.numpy
import tokenizers

from ppvae_jax.errors import UserError
from ppvae_jax.runtime import console

FILES = ("config.json", "model.safetensors", "tokenizer.json")
_VARIABLE = "PPVAE_WEIGHTS"  # A folder with one for each model, named as the model's name ends.


def find(name: str, revision: str | None = None) -> pathlib.Path:
    """The folder of a model's files: the user's own, or one in the Hugging Face cache."""
    folders = [pathlib.Path(name).expanduser()]
    if supplied := os.environ.get(_VARIABLE):
        folders.insert(0, pathlib.Path(supplied).expanduser() / folders[0].name)
    folder = next(filter(pathlib.Path.is_dir, folders), None) or _fetch(name, revision)
    if missing := [file for file in FILES if not (folder / file).is_file()]:
        raise UserError(f"{folder} lacks {', '.join(missing)}. {_advice(name)}")
    return folder


def pin(name: str) -> dict[str, Any]:
    """What a model folder records of a model that it needs, and does not hold."""
    folder = find(name)
    revision = folder.name if folder.parent.name == "snapshots" else None
    return {"name": name, "revision": revision, "sha256": _hashes(folder)}


def find_pinned(pinned: Mapping[str, Any]) -> pathlib.Path:
    folder = find(pinned["name"], pinned["revision"])
    for file, found in _hashes(folder).items():
        if found != pinned["sha256"][file]:
            raise UserError(
                f"{folder / file} is not the file of {pinned['name']} that this model was trained "
                "with. Restore that file, or train the model again."
            )
    return folder


def settings(folder: pathlib.Path, model_type: str) -> dict[str, Any]:
    try:
        found = dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError) as error:
        raise _damaged(folder / "config.json") from error
    if found.get("model_type", model_type) != model_type:
        raise UserError(f"{folder} holds a {found['model_type']} model. It must be {model_type}.")
    return found


def tokenizer(folder: pathlib.Path) -> tokenizers.Tokenizer:
    try:
        return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:  # It raises no narrower kind.
        raise _damaged(folder / "tokenizer.json") from error


def tensors(folder: pathlib.Path, prefix: str) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each array with its layer and kind: `PREFIX.h.0.ln_1.bias` is the bias of `h_0_ln_1`."""
    try:
        arrays = safetensors.numpy.load_file(folder / "model.safetensors")
    except (safetensors.SafetensorError, TypeError) as error:
        raise _damaged(folder / "model.safetensors") from error
    for name, array in arrays.items():
        layer, _, kind = name.removeprefix(prefix + ".").rpartition(".")
        yield layer.replace(".", "_"), kind, np.asarray(array, np.float32)


def _fetch(name: str, revision: str | None) -> pathlib.Path:
    try:
        cached = [hub.try_to_load_from_cache(name, file, revision=revision) for file in FILES]
        if not all(isinstance(path, str) for path in cached):
            found = hub.get_hf_file_metadata(hub.hf_hub_url(name, FILES[1], revision=revision))
            size = (found.size or 0) / 1e6
            console.note(f"Downloading {name} from the Hugging Face Hub, once: {size:,.0f} MB.")
            hub.logging.set_verbosity_error()  # Or it asks for a token that these do not need.
            cached = [hub.hf_hub_download(name, file, revision=revision) for file in FILES]
    except Exception as error:  # The Hub's client raises its own, httpx's and Python's.
        raise UserError(f"Cannot fetch {name}: {type(error).__name__}. {_advice(name)}") from error
    return pathlib.Path(str(cached[0])).parent


def _hashes(folder: pathlib.Path) -> dict[str, str]:
    def digest(name: str) -> str:
        with (folder / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return {name: digest(name) for name in FILES}


def _advice(name: str) -> str:
    return (
        f"Without a network, copy its {', '.join(FILES)} into DIR/{pathlib.Path(name).name}/, "
        f"and set {_VARIABLE}=DIR."
    )


def _damaged(path: pathlib.Path) -> UserError:
    return UserError(f"{path} is damaged. Delete it, and fetch it again.")
