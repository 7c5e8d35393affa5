"""Paths on a disk or in a bucket, and files that are never seen half written."""

import hashlib
import json
import os
from collections.abc import Iterable
from typing import Any

from etils import epath

from ppvae_jax.errors import UserError


def is_bucket(path: epath.PathLike) -> bool:
    return "://" in os.fspath(path)


def absolute(path: epath.PathLike) -> epath.Path:
    """Orbax takes no other."""
    if not is_bucket(path):
        return epath.Path(os.path.abspath(os.path.expanduser(path)))
    if not os.fspath(path).startswith("gs://"):
        raise UserError(f"Cannot use {path}. Name a folder on a disk, or a gs:// path.")
    import fsspec  # Only a bucket needs it.

    # gcsfs would remember each listing for ever, and miss what TensorStore and other hosts write.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return epath.Path(path)


def write_text(path: epath.Path, text: str) -> None:
    """Writes the whole text or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_bucket(path):
        path.write_bytes(text.encode())  # An object appears only when its upload ends.
        return
    draft = path.with_name(f".{path.name}.draft")
    with open(draft, "wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def write_json(path: epath.Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def spelled_as(name: str, known: Iterable[str]) -> str:
    """The known name that is `name` but for case, or else `name`."""
    alike = [each for each in known if each.casefold() == name.casefold()]
    return alike[0] if alike and name not in alike else name


def fingerprint(*values: Any) -> str:
    """A short hash of JSON values, arrays and ConfigDicts, to tell whether a result is current."""

    def plain(value: Any) -> Any:
        if hasattr(value, "to_dict"):
            return value.to_dict()
        return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]

    text = json.dumps(values, sort_keys=True, default=plain)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
