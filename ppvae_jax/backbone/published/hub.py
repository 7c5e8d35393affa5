"""Finding, fetching and reading a published model's files."""

import contextlib
import hashlib
import json
import os
import pathlib
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import huggingface_hub
import jax.numpy  # noqa: F401  It teaches NumPy bfloat16.
import numpy as np
import safetensors
import tokenizers
from huggingface_hub import errors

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
_SMOLLM2_HASHES = {
    _CONFIG: "34f7801487078de7e434e19162c497e5cc6ff397080e40e8586627cb68a5168a",
    _WEIGHTS: "7aaff6661428bed033abba9522bec81938678642cca3181fe752b6ca9e1e540f",
    _TOKENIZER: "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
}
_INDEX = "model.safetensors.index.json"  # A large model has this, and the shards that it lists.
_VARIABLE = "PPVAE_WEIGHTS"  # A folder with one for each model, named as the model's name ends.
_HASHES, _FOLDERS = "~/.cache/ppvae_jax/hashes", "~/.cache/ppvae_jax/folders"
_LARGE = 50_000_000  # Bytes, from which a file's hash is worth remembering.
_CLOCK_TICK = 2.0  # Seconds. Within one, the coarsest file system cannot tell two writes apart.
_LOG_IN = "log in with hf auth login, or set HF_TOKEN."
_SUPPLY = f"To supply it, copy its files into DIR/{{last}}/, and set {_VARIABLE}=DIR."
_ADVICE = {  # The first that fits the Hub's error.
    errors.GatedRepoError: f"it is gated. Ask for access on its page of the Hub. Then {_LOG_IN}",
    errors.RepositoryNotFoundError | errors.HFValidationError: (
        f"there is no such folder, nor such a model on the Hub. If it is private, {_LOG_IN}"
    ),
    errors.RevisionNotFoundError: (
        "the Hub lacks its revision {revision}. If HF_ENDPOINT names a mirror, unset that. "
        f"Otherwise find a copy of that revision. {_SUPPLY}"
    ),
    Exception: f"{{why}}. Try again later. {_SUPPLY}",
}


def preview(name: str, extras: Iterable[str] = ()) -> pathlib.Path:
    """A folder with what it takes to refuse a model before its weights are fetched.

    That is its config, its tokenizer, and those of the `extras` that it has.
    """
    if not (folder := _own(name)):
        revision = _REVISIONS.get(name)
        folder = _cached(name, revision) or _needed(name, revision, _CONFIG)
        for file in (_TOKENIZER, *extras):
            # The cache also knows which files a commit lacks.
            if huggingface_hub.try_to_load_from_cache(name, file, revision=folder.name) is None:
                _download(name, folder.name, file)
    return _having(folder, _CONFIG, _TOKENIZER)


def find(name: str) -> pathlib.Path:
    """The folder of a model that the user names: their own, or one in the Hugging Face cache."""
    revision = _REVISIONS.get(name)
    folder = _own(name) or _snapshot(name, revision) or _fetch(name, revision)
    return _having(folder, *_files(folder))


def available(name: str) -> bool:
    """Whether `find` would need no network."""
    return bool(_own(name) or _snapshot(name, _REVISIONS.get(name)))


def pin(name: str) -> dict[str, Any]:
    """What a model folder records of a model that it needs, and does not hold."""
    folder, own = find(name), pathlib.Path(name).expanduser()
    revision = folder.name if folder.parent.name == "snapshots" else _REVISIONS.get(name)
    hashes = {file: _sha256(folder / file) for file in _files(folder)}
    if folder == own:  # A model holds no path, so this machine remembers where those files are.
        atomic.write(_memo_of(hashes), os.fsencode(own.absolute()))
        name = own.absolute().name
    return {"name": name, "revision": revision, "sha256": hashes}


def pin_unfetched() -> dict[str, Any]:
    """What `pin(SMOLLM2)` will give once it is fetched, so that no stamp changes then."""
    return {"name": SMOLLM2, "revision": _REVISIONS[SMOLLM2], "sha256": dict(_SMOLLM2_HASHES)}


def find_pinned(pinned: Mapping[str, Any]) -> pathlib.Path:
    """A stranger may have written `pinned`, so it is never taken for a path."""
    name, revision, hashes = (pinned.get(key, ()) for key in ("name", "revision", "sha256"))
    is_commit = revision is None or re.fullmatch("[0-9a-f]{40}", str(revision))
    if not (isinstance(name, str) and is_commit and isinstance(hashes, dict)):
        raise DamagedError("The manifest's record of a published model")
    revision = revision or _REVISIONS.get(name)
    folder = _supplied(name) or _snapshot(name, revision) or _remembered(hashes)
    if not (folder or name in _REVISIONS):
        advice = _SUPPLY.format(last=pathlib.Path(name).name)
        raise UserError(f"The model needs {name}, which we do not download. {advice}")
    folder = folder or _fetch(name, revision)
    for file in _files(_having(folder, *_files(folder))):
        if _sha256(folder / file) != hashes.get(file):
            raise UserError(
                f"{folder / file} is not the file of {name} that this model was trained "
                "with. Restore that file, or train the model again."
            )
    return folder


def read_json(path: pathlib.Path) -> Any:
    with _reading(path):
        return json.loads(path.read_bytes())


def settings(folder: pathlib.Path, *model_types: str, **supported: Collection) -> dict[str, Any]:
    """Its `config.json`, if it is of one of these types and each key has a `supported` value."""
    with _reading(folder / _CONFIG):
        found = {"model_type": model_types[0], **read_json(folder / _CONFIG)}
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
    """It neither pads nor truncates, whatever its makers last used it for."""
    with _reading(folder / _TOKENIZER):
        found = tokenizers.Tokenizer.from_file(str(folder / _TOKENIZER))
    found.no_padding()
    found.no_truncation()
    return found


class Checkpoint:
    """A model's arrays by name. Each is read when it is asked for, in the type that it has."""

    def __init__(self, folder: pathlib.Path):
        self._folder = folder
        self.paths: dict[str, pathlib.Path] = {}
        for shard in _shards(folder):
            with _reading(folder / shard), safetensors.safe_open(folder / shard, "numpy") as file:
                self.paths |= dict.fromkeys(file.keys(), folder / shard)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.paths:
            raise UserError(f"The weights in {self._folder} lack {name}.")
        # Left open, all that was read would stay mapped.
        with _reading(self.paths[name]), safetensors.safe_open(self.paths[name], "numpy") as file:
            return file.get_tensor(name)


def tensors(folder: pathlib.Path, prefix: str) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each array with its layer and kind: `PREFIX.h.0.ln_1.bias` is the bias of `h_0_ln_1`."""
    checkpoint = Checkpoint(folder)
    for name in checkpoint.paths:
        layer, _, kind = name.removeprefix(prefix + ".").rpartition(".")
        yield layer.replace(".", "_"), kind, np.asarray(checkpoint[name], np.float32)


@contextlib.contextmanager
def _reading(path: pathlib.Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, OSError):
        raise
    except Exception as error:  # `tokenizers` raises no narrower kind.
        raise UserError(f"{path} is damaged. Delete it, and fetch it again.") from error


def _shards(folder: pathlib.Path) -> list[str]:
    """The files that hold the weights."""
    if (folder / _WEIGHTS).is_file() or not (folder / _INDEX).is_file():
        return [_WEIGHTS]
    with _reading(folder / _INDEX):
        shards = sorted(set(read_json(folder / _INDEX)["weight_map"].values()))
        if not all(re.fullmatch(r"[\w.-]+\.safetensors", shard) for shard in shards):
            raise ValueError("A shard must lie beside its index.")
    return shards


def _files(folder: pathlib.Path) -> list[str]:
    shards = _shards(folder)
    return [_CONFIG, *([] if shards == [_WEIGHTS] else [_INDEX]), *shards, _TOKENIZER]


def _having(folder: pathlib.Path, *wanted: str) -> pathlib.Path:
    if missing := [file for file in wanted if not (folder / file).is_file()]:
        raise _lacks(folder, ", ".join(missing))
    return folder


def _lacks(model: object, file: str) -> UserError:
    return UserError(
        f"{model} lacks {file}. We read only {', '.join(FILES)}. To convert a model, load it "
        "with transformers, write it and its tokenizer with save_pretrained, and name that folder."
    )


def _own(name: str) -> pathlib.Path | None:
    folder = pathlib.Path(name).expanduser()
    return folder if folder.is_dir() else _supplied(name)


def _supplied(name: str) -> pathlib.Path | None:
    root, last = os.environ.get(_VARIABLE), pathlib.Path(name).name
    folder = pathlib.Path(root).expanduser() / last if root and last not in ("", "..") else None
    return folder if folder and folder.is_dir() else None


def _cached(name: str, revision: str | None) -> pathlib.Path | None:
    """Its folder in the cache, which is named by its commit."""
    with contextlib.suppress(errors.HFValidationError):
        config = huggingface_hub.try_to_load_from_cache(name, _CONFIG, revision=revision)
        return pathlib.Path(config).parent if isinstance(config, str) else None
    return None


def _snapshot(name: str, revision: str | None) -> pathlib.Path | None:
    """The same, if it is whole."""
    folder = _cached(name, revision)
    return folder if folder and all((folder / f).is_file() for f in _files(folder)) else None


def _fetch(name: str, revision: str | None) -> pathlib.Path:
    folder = _needed(name, revision, _CONFIG)
    _needed(name, commit := folder.name, _TOKENIZER)
    if not (_download(name, commit, _WEIGHTS, dry_run=True) or _download(name, commit, _INDEX)):
        raise _lacks(name, "weights as safetensors")
    planned = [_download(name, commit, shard, dry_run=True) for shard in _shards(folder)]
    size = sum(each.file_size for each in planned if each) / 1e6
    console.note(f"Downloading {name} from the Hugging Face Hub, once: {size:,.0f} MB.")
    for shard in _shards(folder):
        # The cache names a large file by its SHA-256, but the Hub's client checks only the size.
        path = _needed(name, commit, shard) / shard
        blob = folder / path.readlink() if path.is_symlink() else path
        if re.fullmatch("[0-9a-f]{64}", blob.name) and _sha256(path) != blob.name:
            blob.unlink()
            path.unlink()
            raise UserError(f"Cannot fetch {name}: {shard} arrived damaged. Try again.")
    return folder


def _needed(name: str, revision: str | None, file: str) -> pathlib.Path:
    """The folder in the cache, once this file is in it."""
    if path := _download(name, revision, file):
        return pathlib.Path(path).parent
    if file != _CONFIG:
        raise _lacks(name, file)
    raise UserError(  # A mirror does not say what it misses.
        f"Cannot fetch {name}: there is no {file} at revision {revision or 'main'}. Check the "
        "name, which must be of a model for transformers, and any mirror that HF_ENDPOINT names."
    )


def _download(name: str, revision: str | None, file: str, dry_run: Any = False) -> Any:
    """None if the model has no such file."""
    huggingface_hub.logging.set_verbosity_error()  # Or it asks for a token that few models need.
    for pause in (1, 2, 4, 8, None):
        try:
            return huggingface_hub.hf_hub_download(name, file, revision=revision, dry_run=dry_run)
        except Exception as error:  # The client raises its own, httpx's and Python's.
            cause = error.__cause__ or error
            status = getattr(getattr(cause, "response", None), "status_code", 0)
            if isinstance(error, errors.EntryNotFoundError) and status == 404:
                return None
            # The client tries again by itself, except after a server's error in the transfer.
            if not (pause and isinstance(error, errors.HfHubHTTPError) and status >= 500):
                why = f"HTTP {status}" if status else getattr(cause, "strerror", None)
                advice = next(text for kind, text in _ADVICE.items() if isinstance(error, kind))
                facts = dict(why=why or type(cause).__name__, revision=revision or "main")
                advice = advice.format(**facts, last=pathlib.Path(name).name)
                raise UserError(f"Cannot fetch {name}: {advice}") from error
            time.sleep(pause)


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
