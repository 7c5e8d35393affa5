"""Generated texts into a file, or onto standard output, one at a time."""

import contextlib
import io
import itertools
import json
import os
import pathlib
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from ppvae_jax.data import sheets
from ppvae_jax.errors import UserError
from ppvae_jax.storage import atomic

Row = Sequence[str | bool | None]  # A text, its condition, and maybe more.
STANDARD_OUTPUT = pathlib.Path("-")
_OTHER_FORMAT = re.compile(
    r"\.(xls[xmb]?|ods|numbers|tsv|json|parquet|pq|feather|arrow|orc|avro|h5|npy|pkl|pickle|db"
    r"|sqlite3?|ya?ml|xml|html?|docx?|pdf|rtf|gz|bz2|xz|zst|zip)"
)


def write(
    rows: Iterable[Row],
    path: pathlib.Path | None,
    force: bool,
    columns: Sequence[str],
    plain: int = 3,
) -> None:
    """The format follows the file's ending. Plain lines have only the first `plain` cells."""
    path = None if path == STANDARD_OUTPUT else path
    suffix = path.suffix.lower() if path else ""
    with _opened(path, force) as out:
        if suffix == ".csv":
            sheets.write_csv(out, itertools.chain([columns], rows))
            return
        for row in rows:
            if suffix == ".jsonl":
                print(
                    json.dumps(dict(zip(columns, row, strict=True)), ensure_ascii=False), file=out
                )
            else:
                print(*row[:plain], sep="\t", file=out)


def check(path: pathlib.Path, force: bool) -> None:
    """Refuses a file that cannot be written, before the work that would fill it."""
    if path == STANDARD_OUTPUT:
        return
    if _OTHER_FORMAT.fullmatch(suffix := path.suffix.lower()):
        raise UserError(
            f"Cannot write a {suffix} file. Name one that ends in .txt, .csv or .jsonl."
        )
    if path.exists() and not (force and path.is_file()):
        raise UserError(f"{path} exists. Name another file, or pass --force to replace a file.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UserError(f"Cannot write {path}: its folder is missing or read-only.")


@contextlib.contextmanager
def _opened(path: pathlib.Path | None, force: bool) -> Iterator[TextIO]:
    """Standard output, or a file that appears only once it is whole."""
    if path is None:
        yield sys.stdout
        return
    check(path, force)
    with atomic.opened(path, replace=force) as file:
        yield (text := io.TextIOWrapper(file, encoding="utf-8", newline=""))
        text.detach()
