"""Where a table's header is, and which of its columns hold the texts and the labels."""

import collections
import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ppvae_jax.errors import UserError

TEXT_HEADINGS = {"text", "texts", "sentence", "utterance", "review", "message", "comment", "query"}
TEXT_HEADINGS |= {"question", "headline", "content", "body", "tweet", "phrase", "example"}
LABEL_HEADINGS = {"label", "labels", "category", "intent", "class", "topic", "sentiment"}
_TOP = 10  # Rows in which a header may stand.
_SAMPLE = 2_000  # Rows, spread over the table, by which its columns are judged.

Rows = Sequence[Sequence[str]]


class Column(NamedTuple):
    place: int
    heading: str  # Or its number, from 1.
    cells: list[str]  # A sample of those that are not empty.

    @property
    def variety(self) -> float:
        return len({cell.casefold() for cell in self.cells}) / max(len(self.cells), 1)

    @property
    def is_prose(self) -> bool:
        """Unlike labels, texts seldom repeat. Unlike ids and dates, they have words."""
        wordy = [c for c in self.cells if (" " in c or not c.isascii()) and _mostly_letters(c)]
        return self.variety > 0.5 and len(wordy) > len(self.cells) / 2

    @property
    def is_labels(self) -> bool:
        """Labels repeat, though in few rows they hardly can. A headed constant is none."""
        constant = len(set(self.cells)) == 1 and not self.heading.isdecimal()
        return not constant and (self.variety <= 0.5 or (self.variety < 1 and len(self.cells) < 20))


def columns_of(header: Sequence[str], rows: Rows) -> list[Column]:
    """Those that have a heading or any cells."""
    some = rows[:: 1 + len(rows) // _SAMPLE]
    columns = []
    for i, (heading, *cells) in enumerate(itertools.zip_longest(header, *some, fillvalue="")):
        filled = [cell for cell in map(str.strip, cells) if cell]
        if filled or heading.strip():
            columns.append(Column(i, heading.strip() or str(i + 1), filled))
    return columns


def header_row(rows: Rows, named: Collection[str] = ()) -> int | None:
    """The index of the header among rows that are not empty, if there is one.

    Its cells do not come again in their columns. It has headings that we know or that the user
    `named`, or else it is the first full row, and all its cells are short.
    """
    sure = {"text", "label", *(name.casefold() for name in named if not name.isdecimal())}
    top = [_folded(row) for row in rows[:_SAMPLE]]
    filled = [sum(map(bool, row)) for row in top]
    usual = collections.Counter(filled).most_common(1)[0][0]
    full = [i for i, count in enumerate(filled[:_TOP]) if count >= min(usual, 2)]

    def stands_out(i: int) -> bool:
        below = (row for row in top[i + 1 :] if row != top[i])  # Joined files repeat the header.
        return not any(a == b for row in below for a, b in zip(top[i], row, strict=False) if a)

    def evidence(i: int) -> int:
        known = len((TEXT_HEADINGS | LABEL_HEADINGS).intersection(top[i]))
        count = known + 2 * len(sure.intersection(top[i]))
        return count if count > 3 or (stands_out(i) and (count > 1 or _are_names(top[i]))) else 0

    if evidence(best := max(full, key=evidence, default=0)):
        return best
    first = next((i for i in full if filled[i] >= usual), None)
    if first is not None and usual > 1 and _are_names(top[first]) and stands_out(first):
        return first
    return None


def has_header(rows: Rows) -> bool:
    """Whether one of the first rows plainly heads a table of texts."""
    heads = (_folded(row) for row in rows[:_TOP] if len(row) > 1)
    return any("text" in h or (TEXT_HEADINGS & {*h} and LABEL_HEADINGS & {*h}) for h in heads)


def is_table(rows: Rows) -> bool:
    """Whether rows that may be mere prose have a column of texts and one of labels."""
    columns = columns_of((), rows)
    return any(c.is_prose for c in columns) and any(
        c.variety <= 0.5 and len(c.cells) > 0.9 * len(rows) for c in columns
    )


def text_column(columns: Sequence[Column], wanted: str | None, name: str) -> Column:
    if wanted:
        return _named(columns, wanted, name)
    others = [c for c in columns if c.cells and c.heading.casefold() not in LABEL_HEADINGS]
    found = _headed(columns, "text", TEXT_HEADINGS) or [c for c in others if c.is_prose] or others
    fuller = [c for c in others if c.is_prose and found and len(c.cells) > 2 * len(found[0].cells)]
    if len(found) != 1 or fuller:
        raise _unclear(columns, "texts", name)
    return found[0]


def label_column(
    columns: Sequence[Column], text: Column, wanted: str | None, name: str
) -> Column | None:
    if wanted:
        if (column := _named(columns, wanted, name)) == text:
            raise UserError(f"{column.heading} holds the texts of {name}. Name it only once.")
        return column
    others = [c for c in columns if c.cells and c != text]
    found = _headed(others, "label", LABEL_HEADINGS) or [c for c in others if c.is_labels]
    if len(found) > 1:
        raise _unclear(columns, "labels", name)
    return found[0] if found else None


def _headed(columns: Sequence[Column], best: str, others: Collection[str]) -> list[Column]:
    exact = [c for c in columns if c.heading.casefold() == best]
    return exact or [c for c in columns if c.heading.casefold() in others]


def _named(columns: Sequence[Column], wanted: str, name: str) -> Column:
    found = [c for c in columns if c.heading.casefold() == wanted.strip().casefold()]
    found = found or [c for c in columns if str(c.place + 1) == wanted]
    if len(found) != 1:
        count = "several columns" if found else "no column"
        raise UserError(f"{name} has {count} {wanted!r}. Its columns: {_listed(columns)}.")
    return found[0]


def _unclear(columns: Sequence[Column], what: str, name: str) -> UserError:
    return UserError(
        f"Cannot tell which column of {name} holds the {what}. It has: {_listed(columns)}.\n"
        "Name or number them with --text-column and --label-column."
    )


def _listed(columns: Sequence[Column]) -> str:
    return ", ".join(" ".join(column.heading.split()) for column in columns)


def _folded(row: Sequence[str]) -> list[str]:
    return [cell.strip().casefold() for cell in row]


def _are_names(cells: Sequence[str]) -> bool:
    return all(len(c.split()) <= 4 and len(c) <= 40 and not c.isdecimal() for c in cells)


def _mostly_letters(cell: str) -> bool:
    return sum(map(str.isalpha, cell)) > len(cell) / 3
