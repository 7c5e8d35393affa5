"""Rows of cells, which a table of any format becomes, and what a cell holds."""

import collections
import dataclasses
import json
import math
import re
from collections.abc import Iterable
from typing import Any, Literal

from ppvae_jax.errors import UserError

MAX_BYTES, MAX_COLUMNS, MAX_CELLS = 2**30, 1_000, 100_000_000
SHEET_ROWS = 2**20  # Excel's limit.
SAMPLE = 2_000  # Rows by which a table is judged.
UNCALCULATED = "\0="  # The text of a formula with no stored value.
YES, NO = {"1", "1.0", "true"}, {"0", "0.0", "false"}
# How R, pandas, SQL and spreadsheets write that there is no value.
MISSING = {"", "na", "n/a", "nan", "null", "<na>"}
MISSING |= {"#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!", "#div/0!"}
WORDS = "name", "sentence"  # The kinds of cell that may be texts.
FULL_STOPS = *".!?", "\u3002", "\uff01", "\uff1f"
# What a spreadsheet would evaluate, also behind apostrophes. A number such as -1 is harmless.
FORMULA = re.compile(r"'*(?!-\d[\d.,]*(e[-+]\d+|%)?\Z)\s*[=+\-@]")

_NUMBER = re.compile(r"[-+]?\d{1,3}([.,]\d{1,3})?%?")
_LINK = re.compile(r"(\w+://|www\.)\S+|[\w.+-]+@[\w-]+\.[\w.]+")
_SERIAL = re.compile(r"\d{4}|\d[-/.]\d\d?[-/.]\d|\d:\d\d")
_MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b", re.I)
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai to Chinese.
_LONGEST_CODE = 500

Rows = list[list[str]]


@dataclasses.dataclass
class Grid:
    """Each step of reading changes it in place, and notes in it what the user should know."""

    name: str  # As messages call it.
    rows: Rows
    headed: bool | None = None  # Whether the first row names the columns. None: the rows must tell.
    header: list[str] = dataclasses.field(default_factory=list)  # Once taken from the rows.
    separator: str | None = None  # Of a text file. Empty if its lines are not cut.
    encoding: str | None = None
    sheet: str | None = None
    sheets: tuple[str, ...] = ()  # All of a workbook's.
    types: Any = None  # Of the columns: an Arrow schema, or pandas' dtypes by heading.
    path: str | None = None  # Of its file, or "-".
    skipped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    warnings: list[str] = dataclasses.field(default_factory=list)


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


def source_of(cell: Any) -> Any:
    """The workbook's cell that it was read from, or None."""
    return cell.source if isinstance(cell, Typed) else None


def cell_at(row: list[str], place: int) -> str:
    return row[place] if place < len(row) else ""


def folded(row: Iterable[str]) -> list[str]:
    return [cell.strip().casefold() for cell in row]


def is_filled(row: list[str]) -> bool:
    return any(map(str.strip, row))


def sample_of(rows: Rows) -> Rows:
    return rows[:: 1 + len(rows) // SAMPLE]


def kind_of(cell: str) -> Literal["number", "code", "name", "sentence"]:
    """A number is small, as a rating is. A code is an id, a date or a link. A name is short."""
    if _NUMBER.fullmatch(cell):
        return "number"
    if len(cell) <= _LONGEST_CODE and _is_code(cell):
        return "code"
    return "name" if word_count(cell) <= 2 else "sentence"


def word_count(cell: str) -> int:
    """In a script without spaces, a word is about two characters."""
    return max(len(cell.split()), len(_UNSPACED.findall(cell)) // 2)


def is_phrase(cell: str) -> bool:
    """Whether it is brief enough for a heading or a label, and does not end as a sentence does."""
    return word_count(cell) <= 4 and not cell.rstrip().endswith(FULL_STOPS)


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


def check_sheet(rows: int) -> None:
    if rows >= SHEET_ROWS:
        raise UserError(f"A sheet holds {SHEET_ROWS - 1:,} rows. Name a .csv or .parquet file.")


def _is_code(cell: str) -> bool:
    rest, months = _MONTH.subn("", cell)
    if _SERIAL.search(cell) or (months and any(map(str.isdecimal, cell))):
        return (cell.isascii() and " " not in cell) or sum(map(str.isalpha, rest)) <= 6
    return bool(_LINK.fullmatch(cell))
