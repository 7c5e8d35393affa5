"""Rows of cells: what a file of any format becomes."""

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ppvae_jax.errors import UserError
from ppvae_jax.tables.source import check_size

MAX_COLUMNS, MAX_CELLS = 1_000, 100_000_000
UNCALCULATED = "\0="  # Stands for a formula with no stored value.

Rows = list[list[str]]


class Grid(NamedTuple):
    rows: Rows
    form: str  # The format, as messages name it.
    header: bool | None = None  # Whether the first row names the columns. None: the rows must tell.
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    obeyed: frozenset[str] = frozenset()  # The fields of the `Reading` that had a meaning here.
    skipped: tuple[tuple[str, int], ...] = ()  # Why rows were left out, and how many.
    warnings: tuple[str, ...] = ()


class Typed(str):
    """A cell that was stored as no text, with the value that it had."""

    __slots__ = ("value",)
    value: Any

    def __new__(cls, text: str, value: Any = None) -> "Typed":
        (cell := super().__new__(cls, text)).value = value
        return cell


def cell_of(value: Any) -> str:
    """A stored value as a cell. A list is written as JSON, and what is nested deeper is empty."""
    if isinstance(value, str):  # JSON can spell half of an emoji.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, list):
        items = [item for each in value if not isinstance(each, list) and (item := cell_of(each))]
        return Typed(json.dumps(items, ensure_ascii=False) if items else "", value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return Typed("" if isinstance(value, dict) else str(value), value)


def value_of(cell: str) -> Any:
    """The inverse of `cell_of`. An empty cell is None."""
    return cell.value if isinstance(cell, Typed) else cell or None


def limited(rows: Iterable[list[str]], name: str) -> Rows:
    """Collects rows up to the limits. A small file can stand for many cells, or big ones."""
    kept, cells, size = [], 0, 0
    for row in rows:
        cells, size = cells + len(row), size + sum(map(len, row))
        check_shape(len(row), cells, name)
        check_size(size, name)
        kept.append(row)
    return kept


def check_shape(columns: int, cells: int, name: str) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(
            f"{name} has over {MAX_COLUMNS:,} columns, the limit. Keep the two you need."
        )
    if cells > MAX_CELLS:
        raise UserError(f"{name} has over {MAX_CELLS:,} cells, the limit. Use a part of it.")


def is_filled(row: list[str]) -> bool:
    return any(map(str.strip, row))


def extent(row: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    count = len(row)
    while count and not row[count - 1].strip():
        count -= 1
    return count
