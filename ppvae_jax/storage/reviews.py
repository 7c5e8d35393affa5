"""What the rest of a model folder must know of its review, which `ppvae serve` writes."""

import contextlib
import json
import os
from typing import Any

import filelock
from etils import epath

from ppvae_jax.runtime import atomic

FILE, LOCK = "review.jsonl", ".review.lock"


def rows(folder: epath.Path) -> list[dict[str, Any]]:
    """Each row as it stands now."""
    return list({row["id"]: row for row in map(_row, _lines(folder)) if row}.values())


def forget(folder: epath.Path, label: str) -> None:
    """Blanks a label's rows. One that was moved to another label loses only where it came from.

    Every line keeps its length, so a server that has read them goes on with the lines that follow.
    """
    if not (folder / FILE).exists():
        return
    with filelock.FileLock(os.fspath(folder / LOCK)):
        touched = [row for row in rows(folder) if _is_of(row, label)]
        ids, lines = {row["id"] for row in touched}, _lines(folder)
        for place, row in enumerate(map(_row, lines)):
            if row and (row["id"] in ids or _is_of(row, label)):
                lines[place] = b"{}".ljust(len(lines[place]))
        moved = [
            row | {"nearest": "", "written": [row["text"], row["label"]]}
            for row in touched
            if row["label"] != label
        ]
        lines += [json.dumps(line).encode() for line in (*moved, {"removed": label})]
        atomic.write(folder / FILE, b"\n".join(lines) + b"\n")


def _lines(folder: epath.Path) -> list[bytes]:
    """A line without its end is still being written, or its writer was killed."""
    return (folder / FILE).read_bytes().split(b"\n")[:-1] if (folder / FILE).exists() else []


def _row(line: bytes) -> dict[str, Any] | None:
    """None for any other line. It is for the server to refuse a damaged one."""
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        row = json.loads(line)
        texts = row["text"], row["label"], row["verdict"], row["written"][1]
        if isinstance(row["id"], int) and all(isinstance(text, str) for text in texts):
            return dict(row)
    return None


def _is_of(row: dict[str, Any], label: str) -> bool:
    return label in (row["label"], row["written"][1])
