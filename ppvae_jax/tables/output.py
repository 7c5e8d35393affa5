"""Rows into a user's file, or onto standard output. A text stays a text, and is no formula."""

import codecs
import contextlib
import csv
import io
import itertools
import json
import os
import pathlib
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

from ppvae_jax.errors import UserError
from ppvae_jax.runtime import atomic
from ppvae_jax.tables.grid import FORMULA, cell_of, check_sheet, source_of, value_of

Row = Sequence[Any]  # Of values, `Typed` cells, and None for an empty cell.
STANDARD_OUTPUT = pathlib.Path("-")
ENDINGS = ".csv", ".tsv", ".jsonl", ".xlsx", ".parquet"  # The last two hold all rows in memory.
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
    types: Any = None,
) -> None:
    """The format follows the ending, and the file appears only once it is whole.

    Plain lines have only the first `plain` cells. Parquet keeps the `types` of a `Grid`.
    """
    lines = (re.sub("\r\n|[\r\n]", " ", "\t".join(map(_text, row[:plain]))) for row in rows)
    if path == STANDARD_OUTPUT:
        for line in lines:
            print(line)
        return
    check(path, force)
    with atomic.opened(path.expanduser(), replace=force) as file:
        if path.suffix.lower() in ENDINGS:
            _write(file, path.suffix.lower(), columns, rows, types)
        else:
            file.writelines(f"{line}\n".encode() for line in lines)


def as_bytes(ending: str, columns: Sequence[str], rows: Iterable[Row]) -> bytes:
    """The content of a file with one of the `ENDINGS`."""
    _write(file := io.BytesIO(), ending, columns, rows)
    return file.getvalue()


def as_csv(rows: Sequence[Row]) -> str:
    return as_bytes(".csv", rows[0], rows[1:]).decode()


def check(
    path: pathlib.Path, force: bool, rows: int = 0, inputs: Iterable[str | None] = ()
) -> None:
    """Refuses a file that cannot be written, before the work that would fill it.

    It may not replace one of the `inputs`: files, models' folders, or "-" for standard input.
    """
    if path == STANDARD_OUTPUT:
        return
    path, ending = pathlib.Path(os.path.expanduser(path)), path.suffix.lower()
    places = [path, *path.resolve().parents] if os.path.exists(path) else []
    for source, place in itertools.product(filter(None, inputs), places):
        with contextlib.suppress(OSError, ValueError):
            file = sys.stdin.fileno() if source == "-" else os.path.expanduser(source)
            if os.path.samefile(file, place):
                what = "the input" if place is path else "a part of the model"
                raise UserError(f"{path} is {what}, which is never replaced. Name another file.")
    if ending not in ENDINGS and _OTHER_FORMAT.fullmatch(ending):
        raise UserError(
            f"Cannot write a {ending} file. Name one that ends in {', '.join(ENDINGS)} or .txt."
        )
    if ending == ".xlsx":
        check_sheet(rows)
    if path.exists() and not (force and path.is_file()):
        raise UserError(f"{path} exists. Name another file, or pass --force to replace a file.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise UserError(f"Cannot write {path}: its folder is missing or read-only.")


def _write(
    file: BinaryIO, ending: str, columns: Sequence[str], rows: Iterable[Row], types: Any = None
) -> None:
    if ending == ".xlsx":
        from ppvae_jax.tables import workbook  # Slow to import, as `arrow` is.

        workbook.write_workbook(file, [columns, *rows])
    elif ending == ".parquet":
        from ppvae_jax.tables import arrow

        values = {name: list(map(value_of, own)) for name, *own in zip(columns, *rows, strict=True)}
        arrow.pyarrow.parquet.write_table(arrow.as_arrow(values, types), file)
    elif ending == ".jsonl":
        for row in rows:
            record = dict(zip(columns, map(_in_json, row), strict=True))
            line = json.dumps(record, ensure_ascii=False, default=cell_of)
            file.write(f"{line}\n".encode(errors="backslashreplace"))
    else:
        if ending == ".csv":
            file.write(codecs.BOM_UTF8)  # By this Excel knows UTF-8. It asks about any other file.
        out = codecs.getwriter("utf-8")(file)
        writer = csv.writer(out, delimiter="," if ending == ".csv" else "\t")
        for row in itertools.chain([columns], rows):
            writer.writerow(f"'{cell}" if FORMULA.match(cell) else cell for cell in map(_text, row))


def _text(cell: Any) -> str:
    """As a sheet showed it, if it is of one."""
    value = value_of(cell)
    if source_of(cell) and not isinstance(value, str):
        return cell
    return str(value) if value in ([], {}) else cell_of(value)


def _in_json(cell: Any) -> Any:
    value = value_of(cell)
    return value if isinstance(value, str | int | float | list | dict | None) else _text(cell)
