"""Rows of cells: what a table of any format becomes."""

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ppvae_jax.errors import UserError

MAX_BYTES, MAX_COLUMNS, MAX_CELLS = 2**30, 1_000, 100_000_000
UNCALCULATED = "\0="  # The text of a formula with no stored value.

Rows = list[list[str]]


class Grid(NamedTuple):
    rows: Rows
    form: str  # The format, as messages name it.
    header: bool | None = None  # Whether the first row names the columns. None: the rows must tell.
    separator: str | None = None  # Of a text file. Empty if its lines are not cut.
    encoding: str | None = None
    sheet: str | None = None
    sheets: tuple[str, ...] = ()  # All of a workbook's.
    types: Any = None  # Of the columns: an Arrow schema, or pandas' dtypes by heading.
    skipped: tuple[tuple[str, int], ...] = ()  # Why rows were left out, and how many.
    warnings: tuple[str, ...] = ()


class Typed(str):
    """A cell's text, with the value that was stored, and the workbook's cell if it is of one."""

    __slots__ = ("source", "value")
    source: Any
    value: Any

    def __new__(cls, text: str, value: Any = None, source: Any = None) -> "Typed":
        cell = super().__new__(cls, text)
        cell.value, cell.source = value, source
        return cell


def cell_of(value: Any) -> str:
    """A stored value as a cell. The text of a list or an object is JSON."""
    if isinstance(value, str) and value:  # JSON can spell half of an emoji.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict):
        text = json.dumps(value, ensure_ascii=False, default=str, skipkeys=True) if value else ""
    else:
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return Typed(text and cell_of(text), value)


def value_of(cell: Any) -> Any:
    """The inverse of `cell_of`."""
    if isinstance(cell, Typed):
        return cell.value
    return None if isinstance(cell, str) and not cell else cell


def copy_of(cell: str) -> Any:
    """Its value for another row. That has no format of a sheet's, so 00123 becomes a text."""
    formatted = isinstance(cell, Typed) and cell.source is not None and cell != str(cell.value)
    return str(cell) if formatted else value_of(cell)


def cell_at(row: list[str], place: int) -> str:
    return row[place] if place < len(row) else ""


def folded(row: Iterable[str]) -> list[str]:
    return [cell.strip().casefold() for cell in row]


def is_filled(row: list[str]) -> bool:
    return any(map(str.strip, row))


def limited(rows: Iterable[list[str]], name: str) -> Rows:
    """Collects rows up to the limits. A small file can stand for many cells, or big ones."""
    kept, cells, size = [], 0, 0
    for row in rows:
        cells, size = cells + len(row), size + sum(map(len, row))
        check_limits(name, size, len(row), cells)
        kept.append(row)
    return kept


def check_limits(name: str, size: int = 0, columns: int = 0, cells: int = 0) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{name} holds over {MAX_BYTES:,} bytes, the limit. Use a part of it.")
    if columns > MAX_COLUMNS:
        raise UserError(f"{name} has over {MAX_COLUMNS:,} columns, the limit. Keep those you need.")
    if cells > MAX_CELLS:
        raise UserError(f"{name} has over {MAX_CELLS:,} cells, the limit. Use a part of it.")
