"""Rows of a delimited file that do not fit its columns: mended where that is safe, or refused."""

import collections
from collections.abc import Collection

from ppvae_jax.data.files import lines_of
from ppvae_jax.errors import UserError
from ppvae_jax.tables.cells import WORDS
from ppvae_jax.tables.columns import LABEL_HEADINGS, Column, columns_of
from ppvae_jax.tables.grid import Rows, extent
from ppvae_jax.tables.header import folded
from ppvae_jax.tables.separators import are_tags, edges, is_spaced

_SAMPLE = 2_000


def with_row_names(header: list[str], rows: Rows) -> list[str]:
    """The header, with an empty heading first if R's write.table left that of the row names out."""
    some = rows[:_SAMPLE]
    wider = header and all(len(row) == len(header) + 1 for row in some)
    if wider and any(row[-1].strip() for row in some) and not any(r[-1][:1] == " " for r in some):
        names = Column(0, "", [row[0] for row in some])
        if len(names.values) == len(some) and not names.is_prose:
            return ["", *header]
    return header


def rejoin(header: list[str], rows: Rows, separator: str, name: str) -> int:
    """Mends in place the texts that an unquoted separator cut, and counts them.

    That is safe in a table of just a text and a label, if the label is still plain to see.
    """
    width, room = _widths(header, rows)
    long = [row for row in rows if len(row) > width and extent(row) > width]
    runs_on = sum(any(cell.startswith(" ") for cell in row[1:]) for row in long)
    few = len(long) <= len(rows) / 2
    cut = [row for row in long if len(row) > room] or (long if runs_on and few else [])
    if not cut:
        return 0
    if width != 2 or not (few or runs_on > len(long) / 2):
        raise _too_many_cells(cut[0], name)

    whole = [row[:2] for row in rows if len(row) == 2 or extent(row) == 2]
    labels = [c for c in columns_of(header[:2], whole) if _holds_labels(c)]
    if len(labels) != 1:
        raise _too_many_cells(cut[0], name)
    place = labels[0].place
    known = {row[place].strip().casefold() for row in whole}
    for row in long:
        cells = row[: extent(row)]
        label = cells.pop(0 if place == 0 else -1)
        # A second label among the cells would be a list of them, typed without quotes.
        several = known.intersection(filter(None, folded(cells)))
        if several or (place == 1 and label.strip().casefold() not in known):
            raise _too_many_cells(row, name)
        row[:] = [label, separator.join(cells)] if place == 0 else [separator.join(cells), label]
    return len(long)


def check_quotes(
    rows: Rows, text: Column, label: Column, labels: Collection[str], separator: str, name: str
) -> None:
    """Refuses a text whose lines are rows, which two stray quotation marks have joined."""
    for row in rows:
        if "\n" not in (cell := row[text.place]) and "\r" not in cell:
            continue
        lines = [line.split(separator) for line in lines_of(cell) if line.strip()]
        before = label.place < text.place
        inner, place = (lines[1:], label.place) if before else (lines[:-1], label.place - len(row))
        seen = [line[place].strip() for line in inner if len(line) > max(abs(place), 1)]
        if inner and len(seen) == len(inner) and all(each and each in labels for each in seen):
            raise UserError(
                f"In {name}, the text that begins {cell[:40]!r} swallows the rows below it. "
                "Remove the stray quotation mark before it."
            )


def _widths(header: list[str], rows: Rows) -> tuple[int, int]:
    """How many columns are in use, and how many cells a row has room for."""
    if header:
        return extent(header), len(header)
    some = rows[:: 1 + len(rows) // _SAMPLE]
    room = collections.Counter(map(len, some)).most_common(1)[0][0]
    prose = is_spaced(some) and sum(c.kind in WORDS for c in columns_of((), some)[:-1]) == room - 1
    if (prose or any(len(row) == 2 for row in some)) and any(map(are_tags, edges(some))):
        return 2, 2
    return collections.Counter(map(extent, some)).most_common(1)[0][0], room


def _holds_labels(column: Column) -> bool:
    return column.heading.casefold() in LABEL_HEADINGS or are_tags(column)


def _too_many_cells(row: list[str], name: str) -> UserError:
    return UserError(
        f"In {name}, the row that begins {row[0][:40]!r} has too many cells. Give each column a "
        "heading, and put quotes around a text that has the separator. If each line is one text, "
        "pass --separator none."
    )
