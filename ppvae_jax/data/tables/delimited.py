"""CSV and its kin: which delimiter a file has, and whether its quotes are quoting."""

import collections
import csv
import io
import itertools
from collections.abc import Iterable
from typing import Any

from ppvae_jax.data.files import lines_of
from ppvae_jax.data.tables.columns import has_header, is_table
from ppvae_jax.errors import UserError

DELIMITERS = "\t;,"  # Of two that fit equally, the one that is rarer in prose wins.
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 1_000, 2**17

Rows = list[list[str]]


def rows_of(text: str, name: str) -> Rows:
    delimiter = delimiter_of(text, DELIMITERS)
    reader = _reader(text, delimiter or ",", strict=True)
    try:
        quoted, fault = list(reader), ""
    except csv.Error as error:
        quoted, fault = [], str(error)
    if not delimiter:  # One column, whose commas a spreadsheet quotes and a person does not.
        plain = fault or any(len(row) > 1 for row in quoted)
        return [[line] for line in lines_of(text)] if plain else quoted
    if fault or (delimiter == "\t" and '"' in text):
        # A tab file often has bare quotes. Read as quoting, they fail, or join several rows.
        bare = [line.split(delimiter) for line in lines_of(text)]
        if len(bare) > len(quoted) and _is_even(bare):
            return bare
    if fault:
        raise UserError(
            f"Cannot read line {reader.line_num} of {name}: {fault}. "
            "Look for a stray quotation mark there or above."
        )
    return quoted


def delimiter_of(text: str, candidates: str) -> str | None:
    """The header's, or the one that cuts most rows, and over half, into one number of cells."""
    if headed := [d for d in DELIMITERS if has_header(sample(text, d))]:
        return headed[0]

    def evenness(delimiter: str) -> float:
        bare = (line.split(delimiter) for line in lines_of(text[:_SAMPLE_CHARACTERS]))
        return max(_commonest_share(sample(text, delimiter)), _commonest_share(bare))

    best = max(candidates, key=evenness)
    return best if evenness(best) > 0.5 else None


def is_delimited(text: str, candidates: str) -> bool:
    """Prose has commas too, so this asks for a header or for labels."""
    delimiter = delimiter_of(text, candidates)
    rows = sample(text, delimiter) if delimiter else []
    return has_header(rows) or is_table(rows)


def sample(text: str, delimiter: str) -> Rows:
    """The first rows, read leniently."""
    return list(itertools.islice(_reader(text[:_SAMPLE_CHARACTERS], delimiter), _SAMPLE_ROWS))


def _reader(text: str, delimiter: str, strict: bool = False) -> Any:
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _widths(rows: Iterable[list[str]]) -> list[int]:
    return [len(row) for row in rows if any(map(str.strip, row))]


def _commonest_share(rows: Iterable[list[str]]) -> float:
    widths = _widths(rows)
    counts = collections.Counter(width for width in widths if width > 1)
    return max(counts.values(), default=0) / max(len(widths), 1)


def _is_even(rows: Rows) -> bool:
    """Whether all rows but a title have one number of cells."""
    return len(set(itertools.dropwhile(lambda width: width == 1, _widths(rows)))) == 1
