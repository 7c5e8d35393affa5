"""What a cell holds, to judge by its looks."""

import enum
import json
import re
from typing import Any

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
