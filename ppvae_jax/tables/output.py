"""Results into a user's file, which appears only once it is whole, or onto standard output."""

import os
import pathlib
import re
from collections.abc import Iterable, Sequence

from ppvae_jax.errors import UserError
from ppvae_jax.runtime import atomic
from ppvae_jax.tables.write import WRITERS, Row, check_rows, flat

STANDARD_OUTPUT = pathlib.Path("-")
_OTHER_FORMAT = re.compile(
    r"\.(xl[st][xmb]?|od[st]|numbers|(nd)?json|pq|feather|arrow|orc|avro|h5|np[yz]|pkl|pickle|db"
    r"|sqlite3?|dta|sav|rds|ya?ml|toml|xml|html?|docx?|pdf|rtf|gz|bz2|xz|zst|zip|tar|7z)"
)


def write(
    rows: Iterable[Row],
    path: pathlib.Path,
    force: bool,
    columns: Sequence[str],
    plain: int | None = None,
) -> None:
    """The format follows the file's ending. Plain lines have only the first `plain` cells."""
    lines = ("\t".join(map(_on_a_line, row[:plain])) for row in rows)
    if path == STANDARD_OUTPUT:
        for line in lines:
            print(line)
        return
    check(path, force)
    with atomic.opened(path, replace=force) as file:
        if writer := WRITERS.get(path.suffix.lower()):
            writer(file, columns, rows)
        else:
            file.writelines(f"{line}\n".encode() for line in lines)


def check(path: pathlib.Path, force: bool, rows: int = 0) -> None:
    """Refuses a file that cannot be written, before the work that would fill it."""
    if path == STANDARD_OUTPUT:
        return
    if (ending := path.suffix.lower()) not in WRITERS and _OTHER_FORMAT.fullmatch(ending):
        raise UserError(
            f"Cannot write a {ending} file. Name one that ends in {', '.join(WRITERS)} or .txt."
        )
    check_rows(ending, rows)
    if path.exists() and not (force and path.is_file()):
        raise UserError(f"{path} exists. Name another file, or pass --force to replace a file.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UserError(f"Cannot write {path}: its folder is missing or read-only.")


def _on_a_line(value: object) -> str:
    return "" if value is None else str(flat(value)).replace("\r\n", " ").replace("\n", " ")
