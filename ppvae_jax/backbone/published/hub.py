"""Finding, fetching and reading a published model's files."""

import contextlib
import hashlib
import json
import os
import pathlib
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import huggingface_hub
import jax.numpy  # noqa: F401  It teaches NumPy bfloat16.
import numpy as np
import safetensors
import tokenizers
from flax.traverse_util import unflatten_dict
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
# What `pin(SMOLLM2)` gives once it is fetched, so that no stamp changes then.
SMOLLM2_PIN = {
    "name": SMOLLM2,
    "revision": _REVISIONS[SMOLLM2],
    "sha256": {
        _CONFIG: "34f7801487078de7e434e19162c497e5cc6ff397080e40e8586627cb68a5168a",
        _WEIGHTS: "7aaff6661428bed033abba9522bec81938678642cca3181fe752b6ca9e1e540f",
        _TOKENIZER: "9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c",
    },
}
_INDEX = "model.safetensors.index.json"  # A large model has this, and the shards that it lists.
_OLD_NAMES = {"gamma": "weight", "beta": "bias"}  # Of a norm's arrays.
_VARIABLE = "PPVAE_WEIGHTS"  # A folder with one for each model, named as the model's name ends.
_CLOCK_TICK = 2.0  # Seconds. Within one, the coarsest file system cannot tell two writes apart.


def preview(name: str, extras: Iterable[str] = ()) -> pathlib.Path:
    """A folder with what it takes to refuse a model before its weights are fetched.

    That is its config, its tokenizer, and those of the `extras` that it has.
    """
    folder = _own(name) or _fetch(name, _REVISIONS.get(name), extras)
    return _having(folder, _CONFIG, _TOKENIZER)


def find(name: str) -> pathlib.Path:
    """The folder of a model that the user names: their own, or one in the Hugging Face cache."""
    folder = preview(name)
    if not available(name):
        _fetch_weights(name, folder)
    return _having(folder, *_files(folder))


def available(name: str) -> bool:
    """Whether `find` would need no network."""
    return bool(_own(name) or _cached(name, _REVISIONS.get(name)))


def pin(name: str) -> dict[str, Any]:
    """What a model folder records of a model that it needs, and does not hold."""
    folder, own = find(name), pathlib.Path(name).expanduser()
    revision = folder.name if folder.parent.name == "snapshots" else _REVISIONS.get(name)
    hashes = {file: _sha256(folder / file) for file in _files(folder)}
    if folder == own:  # A model holds no path, so this machine remembers where those files are.
        atomic.write(_memo("folders", hashes), os.fsencode(own.absolute()))
        name = own.absolute().name
    return {"name": name, "revision": revision, "sha256": hashes}


def find_pinned(pinned: Mapping[str, Any]) -> pathlib.Path:
    """A stranger may have written `pinned`, so it is never taken for a path."""
    name, revision, hashes = (pinned.get(key, ()) for key in ("name", "revision", "sha256"))
    is_commit = revision is None or re.fullmatch("[0-9a-f]{40}", str(revision))
    if not (isinstance(name, str) and is_commit and isinstance(hashes, dict)):
        raise DamagedError("The manifest's record of a published model")
    revision = revision or _REVISIONS.get(name)
    folders = list(filter(None, [_supplied(name), _remembered(hashes), _cached(name, revision)]))
    if not (folders or name in _REVISIONS):
        raise UserError(f"The model needs {name}, which we do not download. {_how_to_supply(name)}")
    wrong = []
    for folder in folders or [_fetch_weights(name, _fetch(name, revision))]:
        paths = [folder / file for file in _files(folder)]
        others = [p for p in paths if not p.is_file() or _sha256(p) != hashes.get(p.name)]
        if not others:
            return folder
        wrong += others
    raise UserError(
        f"{wrong[0]} is not the file of {name} that this model was trained with, or is missing. "
        "Restore that file, or train the model again."
    )


@contextlib.contextmanager
def reading(what: object) -> Iterator[None]:
    """Whatever goes wrong within is put down to this file."""
    try:
        yield
    except (MemoryError, OSError, UserError):
        raise
    except KeyError as error:
        raise UserError(f"{what} lacks {error.args[0]}.") from error
    except Exception as error:  # `tokenizers` raises no narrower kind.
        raise UserError(f"{what} is damaged. Delete it, and fetch it again.") from error


@contextlib.contextmanager
def settings(folder: pathlib.Path, *model_types: str, **supported: Collection) -> Iterator[dict]:
    """Its `config.json`, if it is of one of these types and each key has a `supported` value."""
    with reading(folder / _CONFIG):
        found = {"model_type": model_types[0], **json.loads((folder / _CONFIG).read_bytes())}
        require(folder, found, model_type=model_types, **supported)
        yield found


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
    with reading(folder / _TOKENIZER):
        found = tokenizers.Tokenizer.from_file(str(folder / _TOKENIZER))
    found.no_padding()
    found.no_truncation()
    return found


def weights(
    folder: pathlib.Path, names: str, convert: Callable[[np.ndarray], Any] = np.float32
) -> dict[str, Any]:
    """The arrays whose names match the pattern `names`, nested by its groups, with `_` for dots.

    `convert` is given each as it is read. If it moves them to devices, the host holds only one.
    """
    arrays = {}
    for path in (folder / shard for shard in shards(folder)):
        with reading(path), safetensors.safe_open(path, "numpy") as file:
            matches = list(filter(None, map(re.compile(names).fullmatch, file.keys())))
        for match in matches:
            # Left open, all that was read would stay mapped.
            with reading(path), safetensors.safe_open(path, "numpy") as file:
                array = file.get_tensor(match.string)
            keys = (_OLD_NAMES.get(key, key).replace(".", "_") for key in match.groups() if key)
            arrays[tuple(keys)] = convert(array)
    return unflatten_dict(arrays)


def shards(folder: pathlib.Path) -> list[str]:
    """The files that hold the weights."""
    if (folder / _WEIGHTS).is_file() or not (folder / _INDEX).is_file():
        return [_WEIGHTS]
    with reading(folder / _INDEX):
        found = sorted(set(json.loads((folder / _INDEX).read_bytes())["weight_map"].values()))
        if not all(re.fullmatch(r"[\w.-]+\.safetensors", shard) for shard in found):
            raise ValueError("A shard must lie beside its index.")
    return found


def _files(folder: pathlib.Path) -> list[str]:
    found = shards(folder)
    return [_CONFIG, *([] if found == [_WEIGHTS] else [_INDEX]), *found, _TOKENIZER]


def _having(folder: pathlib.Path, *wanted: str) -> pathlib.Path:
    if missing := [file for file in wanted if not (folder / file).is_file()]:
        raise UserError(
            f"{folder} lacks {', '.join(missing)}. To convert a model, load it with transformers, "
            "write it and its tokenizer with save_pretrained, and name that folder."
        )
    return folder


def _own(name: str) -> pathlib.Path | None:
    folder = pathlib.Path(name).expanduser()
    return folder if folder.is_dir() else _supplied(name)


def _supplied(name: str) -> pathlib.Path | None:
    root, last = os.environ.get(_VARIABLE), pathlib.Path(name).name
    folder = pathlib.Path(root).expanduser() / last if root and last not in ("", "..") else None
    return folder if folder and folder.is_dir() else None


def _cached(name: str, revision: str | None, whole: bool = True) -> pathlib.Path | None:
    """Its folder in the cache, which is named by its commit."""
    with contextlib.suppress(errors.HFValidationError):
        config = huggingface_hub.try_to_load_from_cache(name, _CONFIG, revision=revision)
        if isinstance(config, str):
            folder = pathlib.Path(config).parent
            if not whole or all((folder / file).is_file() for file in _files(folder)):
                return folder
    return None


def _fetch(name: str, revision: str | None, extras: Iterable[str] = ()) -> pathlib.Path:
    """The same, once it has all but the weights."""
    folder = _cached(name, revision, whole=False)
    folder = folder or pathlib.Path(_download(name, revision, _CONFIG)).parent
    for file in (_TOKENIZER, *extras):
        # The cache also knows which files a commit lacks.
        if huggingface_hub.try_to_load_from_cache(name, file, revision=folder.name) is None:
            _download(name, folder.name, file)
    return folder


def _fetch_weights(name: str, folder: pathlib.Path) -> pathlib.Path:
    """Into its folder in the cache, if the Hub has them as safetensors."""
    if not _download(name, folder.name, _WEIGHTS, dry_run=True):
        _download(name, folder.name, _INDEX)
    planned = [_download(name, folder.name, shard, dry_run=True) for shard in shards(folder)]
    if not all(planned):
        return folder
    size = sum(each.file_size for each in planned) / 1e6
    console.note(f"Downloading {name} from the Hugging Face Hub, once: {size:,.0f} MB.")
    for shard in shards(folder):
        _download(name, folder.name, shard)
        # The cache names a large file by its SHA-256, but the Hub's client checks only the size.
        path = folder / shard
        blob = folder / path.readlink() if path.is_symlink() else path
        if re.fullmatch("[0-9a-f]{64}", blob.name) and _sha256(path) != blob.name:
            blob.unlink()
            path.unlink()
            raise UserError(f"Cannot fetch {name}: {shard} arrived damaged. Try again.")
    return folder


def _download(name: str, revision: str | None, file: str, dry_run: Any = False) -> Any:
    """None if the model has no such file. Every model must have a config."""
    huggingface_hub.logging.set_verbosity_error()  # Or it asks for a token that few models need.
    for pause in (1, 2, 4, 8, None):
        try:
            return huggingface_hub.hf_hub_download(name, file, revision=revision, dry_run=dry_run)
        except Exception as error:  # The client raises its own, httpx's and Python's.
            cause = error.__cause__ or error
            status = getattr(getattr(cause, "response", None), "status_code", 0)
            if isinstance(error, errors.EntryNotFoundError) and status == 404 and file != _CONFIG:
                return None
            # The client tries again by itself, except after a server's error in the transfer.
            if not (pause and isinstance(error, errors.HfHubHTTPError) and status >= 500):
                advice = _advice(name, revision, error, status)
                raise UserError(f"Cannot fetch {name}: {advice}") from error
            time.sleep(pause)


def _advice(name: str, revision: str | None, error: Exception, status: int) -> str:
    log_in = "log in with hf auth login, or set HF_TOKEN."
    if isinstance(error, errors.GatedRepoError):
        return f"it is gated. Ask for access on its page of the Hub. Then {log_in}"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return f"there is no such folder, nor such a model on the Hub. If it is private, {log_in}"
    if status == 404:  # A mirror does not say whether it misses the model, the revision or a file.
        return (
            f"there is no {_CONFIG} at revision {revision or 'main'}. Check the name, and any "
            f"mirror that HF_ENDPOINT names. {_how_to_supply(name)}"
        )
    cause = error.__cause__ or error
    why = f"HTTP {status}" if status else getattr(cause, "strerror", None) or type(cause).__name__
    return f"{why}. Try again later. {_how_to_supply(name)}"


def _how_to_supply(name: str) -> str:
    last = pathlib.Path(name).name
    return f"To supply it, copy its files into DIR/{last}/, and set {_VARIABLE}=DIR."


def _sha256(path: pathlib.Path) -> str:
    """A gigabyte takes a second, so it is kept under the inode and times, which writes change."""
    stat = path.stat()
    state = stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    memo, settled = _memo("hashes", state), time.time() - stat.st_ctime > _CLOCK_TICK
    with contextlib.suppress(OSError):
        return memo.read_text()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if settled:
        with contextlib.suppress(UserError):  # Without a home to write in, it is only slower.
            atomic.write(memo, digest.encode())
    return digest


def _remembered(hashes: Mapping[str, str]) -> pathlib.Path | None:
    """The user's folder in which `pin` last saw these files."""
    with contextlib.suppress(OSError):
        folder = pathlib.Path(os.fsdecode(_memo("folders", hashes).read_bytes()))
        return folder if folder.is_dir() else None
    return None


def _memo(subject: str, key: object) -> pathlib.Path:
    return pathlib.Path(os.path.expanduser("~/.cache/ppvae_jax"), subject, files.fingerprint(key))
