"""Paths on a disk or in a bucket, and fingerprints of what they hold."""

import contextlib
import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator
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
    if re.search(r"[*?[#]", os.fspath(path)):  # Its clients would read a pattern, or a version.
        raise UserError(f"Cannot use {path}. A path in a bucket may hold none of * ? [ #.")
    import fsspec  # Only a bucket needs it.

    # gcsfs would remember each listing for ever, and miss what TensorStore and other hosts write.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return epath.Path(path)


def for_arrays(path: epath.PathLike) -> epath.Path:
    """`absolute`, for a folder that Orbax writes to. It would take a backslash for a slash."""
    folder = absolute(path)
    if "\\" in folder.as_posix():
        raise UserError(f"Cannot use {folder}. Name a folder whose path has no backslash.")
    return folder


def place_aside(folder: epath.PathLike) -> epath.Path:
    """A free path beside a folder, to keep what is about to be replaced."""
    places = (epath.Path(f"{folder}-earlier-{n}") for n in itertools.count(1))
    return next(place for place in places if not place.exists())


@contextlib.contextmanager
def writing(path: epath.PathLike) -> Iterator[None]:
    """A full disk or a read-only folder is the user's to fix."""
    try:
        yield
    except (OSError, ValueError) as error:
        # Orbax and TensorStore raise ValueErrors, with the system's number in their text.
        code = re.search(r"(?:os_error_code='|\[Errno )(\d+)", str(error))
        if not (code or isinstance(error, OSError)):
            raise
        cause = os.strerror(int(code[1])) if code else getattr(error, "strerror", None) or error
        raise UserError(
            f"Cannot write {path}: {cause}. Fix that, and run the same command."
        ) from error


def make_private(path: epath.PathLike) -> None:
    """Only its owner may read this file or folder. A bucket has permissions of its own."""
    if not is_bucket(path):
        with contextlib.suppress(PermissionError):  # Some disks, such as a USB stick, have none.
            os.chmod(path, os.stat(path).st_mode & 0o700)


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
