"""Finding, fetching and reading a published model's files."""

import contextlib
import hashlib
import json
import os
import pathlib
import re
import time
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import huggingface_hub
import jax.numpy  # noqa: F401  It teaches NumPy bfloat16.
import numpy as np
import safetensors
import tokenizers

from ppvae_jax.errors import DamagedError, UserError
from ppvae_jax.runtime import atomic, console, files

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-360M"
SMALL_SMOLLM2 = "HuggingFaceTB/SmolLM2-135M"
# Each is fetched at this commit. They are the only ones that opening a model folder may download.
_REVISIONS = {
    MINILM: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    MULTILINGUAL_MINILM: "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    DISTILGPT2: "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    SMALL_SMOLLM2: "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
    SMOLLM2: "f8027fd0eaeea54caa13c31d31b9fdc459c38b49",
}

FILES = _CONFIG, _WEIGHTS, _TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
_INDEX = "model.safetensors.index.json"  # A large model has this, and the shards that it lists.
_VARIABLE = "PPVAE_WEIGHTS"  # A folder with one for each model, named as the model's name ends.
_HASHES, _FOLDERS = "~/.cache/ppvae_jax/hashes", "~/.cache/ppvae_jax/folders"
_LARGE = 50_000_000  # Bytes, from which a file's hash is worth remembering.
_CLOCK_TICK = 2.0  # Seconds. Within one, the coarsest file system cannot tell two writes apart.


def find(name: str) -> pathlib.Path:
    """The folder of a model that the user names: their own, or one in the Hugging Face cache."""
    return _complete(_local(name) or _fetch(name, _REVISIONS.get(name)), name)


def available(name: str) -> bool:
    """Whether `find` would succeed without a network."""
    folder = _local(name)
    return folder is not None and not _missing(folder)


def pin(name: str) -> dict[str, Any]:
    """What a model folder records of a model that it needs, and does not hold."""
    folder, own = find(name), pathlib.Path(name).expanduser()
    revision = folder.name if folder.parent.name == "snapshots" else _REVISIONS.get(name)
    hashes = {file: _sha256(folder / file) for file in _files(folder)}
    if folder == own:  # A model holds no path, so this machine remembers where those files are.
        atomic.write(_memo_of(hashes), os.fsencode(own.absolute()))
    return {
        "name": own.absolute().name if own.is_dir() else name,
        "revision": revision,
        "sha256": hashes,
    }


def find_pinned(pinned: Mapping[str, Any]) -> pathlib.Path:
    """A stranger may have written `pinned`, so it is never taken for a path."""
    match pinned:
        case {"name": str(name), "revision": None | str() as revision, "sha256": dict()} if (
            revision is None or re.fullmatch("[0-9a-f]{40}", revision)
        ):
            pass
        case _:
            raise DamagedError("The manifest's record of a published model")
    revision = revision or _REVISIONS.get(name)
    folder = supplied(name) or _cached(name, revision) or _remembered(pinned["sha256"])
    if not (folder or name in _REVISIONS):
        raise UserError(f"The model needs {name}, which we do not download. {_advice(name)}")
    folder = _complete(folder or _fetch(name, revision), name)
    for file in _files(folder):
        if _sha256(folder / file) != pinned["sha256"].get(file):
            raise UserError(
                f"{folder / file} is not the file of {name} that this model was trained "
                "with. Restore that file, or train the model again."
            )
    return folder


def settings(folder: pathlib.Path, *model_types: str, **supported: Collection) -> dict[str, Any]:
    """Its `config.json`, if it is of one of these types and each key has a `supported` value."""
    try:
        found = {"model_type": model_types[0], **json.loads((folder / _CONFIG).read_bytes())}
    except (ValueError, TypeError) as error:
        raise _damaged(folder / _CONFIG) from error
    if (kind := found["model_type"]) not in model_types:
        raise UserError(f"{folder} holds a {kind} model. It must be {' or '.join(model_types)}.")
    require(folder, found, **supported)
    return found


def require(folder: pathlib.Path, found: Mapping[str, Any], **supported: Collection) -> None:
    """Refuses a setting that would be computed wrongly. One that is absent has its default."""
    for key, values in supported.items():
        if key in found and found[key] not in list(values):
            raise UserError(
                f"Cannot run the model in {folder}: its {key} is {json.dumps(found[key])}. "
                f"It must be {' or '.join(map(json.dumps, values))}."
            )


def tokenizer(folder: pathlib.Path) -> tokenizers.Tokenizer:
    try:
        return tokenizers.Tokenizer.from_file(str(folder / _TOKENIZER))
    except Exception as error:  # It raises no narrower kind.
        raise _damaged(folder / _TOKENIZER) from error


class Checkpoint:
    """A model's arrays by name. Each is read when it is asked for, in the type that it has."""

    def __init__(self, folder: pathlib.Path):
        self._folder = folder
        self.paths: dict[str, pathlib.Path] = {}
        for shard in _shards(folder):
            with _opened(folder / shard) as file:
                self.paths |= dict.fromkeys(file.keys(), folder / shard)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.paths:
            raise UserError(f"The weights in {self._folder} lack {name}.")
        with _opened(self.paths[name]) as file:  # Left open, all that was read would stay mapped.
            return file.get_tensor(name)


def tensors(folder: pathlib.Path, prefix: str) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each array with its layer and kind: `PREFIX.h.0.ln_1.bias` is the bias of `h_0_ln_1`."""
    checkpoint = Checkpoint(folder)
    for name in checkpoint.paths:
        layer, _, kind = name.removeprefix(prefix + ".").rpartition(".")
        yield layer.replace(".", "_"), kind, np.asarray(checkpoint[name], np.float32)


@contextlib.contextmanager
def _opened(path: pathlib.Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except (safetensors.SafetensorError, TypeError) as error:
        raise _damaged(path) from error


def _shards(folder: pathlib.Path) -> list[str]:
    """The files that hold the weights."""
    if (folder / _WEIGHTS).is_file() or not (folder / _INDEX).is_file():
        return [_WEIGHTS]
    try:
        shards = sorted(set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values()))
        if not all(re.fullmatch(r"[\w.-]+\.safetensors", shard) for shard in shards):
            raise ValueError("A shard must lie beside its index.")
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise _damaged(folder / _INDEX) from error
    return shards


def _files(folder: pathlib.Path) -> list[str]:
    shards = _shards(folder)
    return [_CONFIG, *([] if shards == [_WEIGHTS] else [_INDEX]), *shards, _TOKENIZER]


def _missing(folder: pathlib.Path) -> list[str]:
    return [file for file in _files(folder) if not (folder / file).is_file()]


def _complete(folder: pathlib.Path, name: str) -> pathlib.Path:
    if missing := _missing(folder):
        raise UserError(f"{folder} lacks {', '.join(missing)}. {_advice(name)}")
    return folder


def _local(name: str) -> pathlib.Path | None:
    own = pathlib.Path(name).expanduser()
    return own if own.is_dir() else supplied(name) or _cached(name, _REVISIONS.get(name))


def supplied(name: str) -> pathlib.Path | None:
    root, last = os.environ.get(_VARIABLE), pathlib.Path(name).name
    folder = pathlib.Path(root).expanduser() / last if root and last not in ("", "..") else None
    return folder if folder and folder.is_dir() else None


def _cached(name: str, revision: str | None) -> pathlib.Path | None:
    try:
        config = huggingface_hub.try_to_load_from_cache(name, _CONFIG, revision=revision)
    except ValueError:  # No model on the Hub has such a name.
        return None
    folder = pathlib.Path(config).parent if isinstance(config, str) else None
    return folder if folder and not _missing(folder) else None


def _fetch(name: str, revision: str | None) -> pathlib.Path:
    def download(file: str) -> pathlib.Path:
        return pathlib.Path(huggingface_hub.hf_hub_download(name, file, revision=revision))

    def look_up(file: str) -> huggingface_hub.HfFileMetadata:
        url = huggingface_hub.hf_hub_url(name, file, revision=revision)
        return huggingface_hub.get_hf_file_metadata(url)

    huggingface_hub.logging.set_verbosity_error()  # Or it asks for a token that these do not need.
    try:
        try:
            shards = {_WEIGHTS: look_up(_WEIGHTS)}
        except huggingface_hub.errors.EntryNotFoundError:
            shards = {shard: look_up(shard) for shard in _shards(download(_INDEX).parent)}
        size = sum(found.size or 0 for found in shards.values()) / 1e6
        console.note(f"Downloading {name} from the Hugging Face Hub, once: {size:,.0f} MB.")
        paths = {file: download(file) for file in (_CONFIG, _TOKENIZER, *shards)}
    except Exception as error:  # The Hub's client raises its own, httpx's and Python's.
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise UserError(f"Cannot fetch {name}: {cause}. {_advice(name)}") from error
    # A large file's tag is its SHA-256. The Hub's client checks only the size.
    tags = {paths[shard]: found.etag or "" for shard, found in shards.items()}
    if wrong := [path for path, tag in tags.items() if len(tag) == 64 and _sha256(path) != tag]:
        for path in wrong:
            path.resolve().unlink()
            path.unlink(missing_ok=True)
        raise UserError(f"Cannot fetch {name}: what arrived is not the expected file. Try again.")
    return paths[_CONFIG].parent


def _sha256(path: pathlib.Path) -> str:
    """A large file's is remembered under its inode and times, which any write changes."""
    stat = path.stat()
    state = stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    memo = pathlib.Path(os.path.expanduser(_HASHES), "-".join(map(str, state)))
    worth_keeping = stat.st_size >= _LARGE and time.time() - stat.st_ctime > _CLOCK_TICK
    with contextlib.suppress(OSError):
        if len(digest := memo.read_text()) == 64:
            return digest
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if worth_keeping:
        with contextlib.suppress(OSError):  # Without a home to write in, it is only slower.
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(digest)
    return digest


def _memo_of(hashes: Mapping[str, str]) -> pathlib.Path:
    return pathlib.Path(_FOLDERS).expanduser() / files.fingerprint(hashes)


def _remembered(hashes: Mapping[str, str]) -> pathlib.Path | None:
    """The user's folder in which `pin` last saw these files."""
    memo = _memo_of(hashes)
    folder = pathlib.Path(os.fsdecode(memo.read_bytes())) if memo.exists() else None
    return folder if folder and folder.is_dir() else None


def _advice(name: str) -> str:
    return (
        f"To supply it, copy its {', '.join(FILES)} into DIR/{pathlib.Path(name).name}/, "
        f"and set {_VARIABLE}=DIR."
    )


def _damaged(path: pathlib.Path) -> UserError:
    return UserError(f"{path} is damaged. Delete it, and fetch it again.")
