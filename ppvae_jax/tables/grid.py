"""Rows of cells, which a table of any format becomes, and what a cell holds."""

import enum
import json
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ppvae_jax.errors import UserError

MAX_BYTES, MAX_COLUMNS, MAX_CELLS = 2**30, 1_000, 100_000_000
UNCALCULATED = "\0="  # The text of a formula with no stored value.

Rows = list[list[str]]
YES, NO = {"1", "1.0", "true"}, {"0", "0.0", "false"}
# How R, pandas, SQL and spreadsheets write that there is no value.
MISSING = {"", "na", "n/a", "nan", "null", "<na>"}
MISSING |= {"#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!", "#div/0!"}
NESTED = re.compile(r"""\[\s*[\[{]|\{\s*(["']).*?\1\s*:""")  # How JSON with JSON in it begins.

_NUMBER = re.compile(r"[-+]?\d{1,3}([.,]\d{1,3})?%?")
_LINK = re.compile(r"(\w+://|www\.)\S+|[\w.+-]+@[\w-]+\.[\w.]+")
_SERIAL = re.compile(r"\d{4}|\d[-/.]\d\d?[-/.]\d|\d:\d\d")
_MONTH = re.compile(r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\b", re.I)
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]")  # Thai to Chinese.
_ITEM = r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|-?\d++(?:\.\d++)?+|true|false|null)"""
_LIST = re.compile(rf"\[\s*+(?:{_ITEM}[,\s]*+)*+\]")
_LONGEST_CODE = 500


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


class Kind(enum.Enum):
    NUMBER = enum.auto()  # A small one, such as a rating.
    CODE = enum.auto()  # An id, a date or a link.
    NAME = enum.auto()  # One word or two.
    SENTENCE = enum.auto()


WORDS = (Kind.NAME, Kind.SENTENCE)


def kind_of(cell: str) -> Kind:
    if _NUMBER.fullmatch(cell):
        return Kind.NUMBER
    if len(cell) <= _LONGEST_CODE and _is_code(cell):
        return Kind.CODE
    return Kind.NAME if word_count(cell) <= 2 else Kind.SENTENCE


def word_count(cell: str) -> int:
    """In a script without spaces, a word is about two characters."""
    return max(len(cell.split()), len(_UNSPACED.findall(cell)) // 2)


def ends_a_sentence(cell: str) -> bool:
    return cell.rstrip().endswith((*".!?", "\u3002", "\uff01", "\uff1f"))


def items_of(cell: str) -> list[str] | None:
    """The items of a flat list as JSON, Python or NumPy writes one, or else None."""
    if not _LIST.fullmatch(cell):
        return None
    items = (item for item in re.findall(_ITEM, cell) if item != "null")
    return [_unquoted(item) if item[0] in "'\"" else item for item in items]


def parsed(cell: str) -> Any:
    """The value of a cell that holds JSON, or else None."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return None


def _unquoted(item: str) -> str:
    return (parsed(item) or item[1:-1]).encode(errors="replace").decode()


def _is_code(cell: str) -> bool:
    rest, months = _MONTH.subn("", cell)
    if _SERIAL.search(cell) or (months and any(map(str.isdecimal, cell))):
        return (cell.isascii() and " " not in cell) or sum(map(str.isalpha, rest)) <= 6
    return bool(_LINK.fullmatch(cell))
