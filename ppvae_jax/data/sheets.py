"""Tables that go to a spreadsheet program and come back from it."""

import csv
import io
import pathlib
import re
from collections.abc import Iterable, Sequence
from typing import Any

from ppvae_jax.data.files import read_text
from ppvae_jax.errors import UserError

# A number such as -1 is harmless. What looks guarded is guarded too, so that none is misread.
_FORMULA = re.compile(r"'*(?!-\d[\d.,]*(e[-+]\d+|%)?\Z)\s*[=+\-@]")


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    write_csv(out := io.StringIO(), rows)
    return out.getvalue()


def write_csv(out: Any, rows: Iterable[Sequence[object]], separator: str = ",") -> None:
    """With an apostrophe before what Excel would evaluate, and the mark by which it knows UTF-8."""
    out.write("\N{BYTE ORDER MARK}" if separator == "," else "")  # It asks about any other file.
    guarded = ([f"'{cell}" if _FORMULA.match(str(cell)) else cell for cell in row] for row in rows)
    csv.writer(out, delimiter=separator).writerows(guarded)


def unguarded(rows: list[list[str]]) -> list[list[str]]:
    """Drops, in place, the apostrophes that `write_csv` adds."""
    for row in rows:
        for place, cell in enumerate(row):
            if cell[:1] == "'" and _FORMULA.match(cell, 1):
                row[place] = cell[1:]
    return rows


def read_columns(path: pathlib.Path, names: Sequence[str]) -> list[list[str]]:
    """The cells under the headings `names`, stripped, of each row that has any.

    The row with those headings shows the delimiter, and where the table begins.
    """
    text = read_text(path)
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        try:
            for row in rows:
                headings = [cell.strip().casefold() for cell in row]
                if set(names) <= set(headings):
                    places = [headings.index(name) for name in names]
                    cells = ([r[i].strip() if i < len(r) else "" for i in places] for r in rows)
                    return list(filter(any, cells))
        except csv.Error as error:
            raise UserError(f"Cannot read line {rows.line_num} of {path}: {error}.") from error
    raise UserError(f"{path} has no row with the headings {', '.join(names)}.")
