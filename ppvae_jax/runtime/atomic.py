"""Files that are never seen half written. It stands on no other module that writes, so any may."""

import contextlib
import io
import json
import os
import pathlib
import secrets
import shutil
from collections.abc import Iterator
from typing import Any, BinaryIO

from etils import epath

from ppvae_jax.runtime import files, signals


@contextlib.contextmanager
def opened(path: epath.PathLike, replace: bool = True) -> Iterator[BinaryIO]:
    """A file to write, on a disk or in a bucket, which appears at `path` only once it is whole.

    A file that it replaces keeps its mode, and a link keeps leading to it. Without `replace`, one
    that has appeared there meanwhile stays, and this write fails.
    """
    with files.writing(path):
        if files.is_bucket(path):
            yield (buffer := io.BytesIO())
            epath.Path(path).write_bytes(buffer.getvalue())  # It appears when its upload ends.
            return
        target = pathlib.Path(path).resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.draft")
        signals.DRAFTS.add(draft)
        try:
            with draft.open("wb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if not replace:
                target.touch(exist_ok=False)  # Of two that race, only one can create it.
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
            signals.DRAFTS.discard(draft)


def write(path: epath.PathLike, content: str | bytes) -> None:
    with opened(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_json(path: epath.PathLike, value: Any) -> None:
    write(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
