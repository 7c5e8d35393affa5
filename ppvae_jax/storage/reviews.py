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
    """Blanks a label's rows. One that was moved to another label loses only where it came from."""
    if not (folder / FILE).exists():
        return
    with filelock.FileLock(os.fspath(folder / LOCK)):
        gone, lines = {row["id"] for row in rows(folder) if row["label"] == label}, _lines(folder)
        for place, line in enumerate(lines):
            with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                if (row := json.loads(line))["label"] == label or row["id"] in gone:
                    lines[place] = b"{}"
                elif row["written"][1] == label:
                    moved = row | {"nearest": "", "written": [row["text"], ""]}
                    lines[place] = json.dumps(moved).encode()
        atomic.write(folder / FILE, b"".join(line + b"\n" for line in lines))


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
