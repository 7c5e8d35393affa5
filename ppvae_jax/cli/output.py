"""Generated texts into a file, or onto standard output, one at a time."""

import contextlib
import itertools
import json
import os
import pathlib
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

from ppvae_jax.data import sheets
from ppvae_jax.errors import UserError

Row = tuple[str, str | None]  # A text and its condition.


def write(rows: Iterable[Row], path: pathlib.Path | None, force: bool, labelled: bool) -> None:
    """The format follows the file's ending. Plain lines have the condition only if `labelled`."""
    suffix = path.suffix.lower() if path else ""
    if suffix in (".xlsx", ".xls", ".json", ".tsv"):
        raise UserError(
            f"Cannot write a {suffix} file. Name one that ends in .txt, .csv or .jsonl."
        )
    with _opened(path, force) as out:
        if suffix == ".csv":
            cells = ((text, label or "") for text, label in rows)
            sheets.write_csv(out, itertools.chain([("text", "label")], cells))
            return
        for text, label in rows:
            if suffix == ".jsonl":
                print(json.dumps({"text": text, "label": label}, ensure_ascii=False), file=out)
            else:
                print(f"{text}\t{label}" if labelled else text, file=out)


@contextlib.contextmanager
def _opened(path: pathlib.Path | None, force: bool) -> Iterator[TextIO]:
    """Standard output, or a file that appears only once it is whole."""
    if path is None:
        yield sys.stdout
        return
    if path.exists() and not (force and path.is_file()):
        raise UserError(f"{path} exists. Name another file, or pass --force to replace a file.")
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("w", encoding="utf-8", newline="") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
