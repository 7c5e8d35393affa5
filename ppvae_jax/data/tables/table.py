"""A user's file as texts, with their labels if it has any."""

import collections
import dataclasses
import os
import re
import unicodedata
from collections.abc import Iterable

from ppvae_jax.data.tables import columns
from ppvae_jax.data.tables.grid import read_grid
from ppvae_jax.errors import UserError

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")  # As a spreadsheet or pandas may write one.


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    texts: list[str]
    labels: list[str] | None  # One for each text. It is empty where the row has none.
    text_column: str | None  # None for a file of plain lines.
    label_column: str | None
    skipped: dict[str, int]  # How many rows gave no text, by the reason.

    def by_label(self) -> dict[str, list[str]]:
        """The texts that have a label."""
        groups: dict[str, list[str]] = {}
        for text, label in zip(self.texts, self.labels or (), strict=False):
            groups.setdefault(label, []).append(text)
        groups.pop("", None)
        return groups

    def __str__(self) -> str:
        """How the file was understood, in a line."""
        parts = [f"{self.name}: {_counted(len(self.texts), 'text')}"]
        if self.text_column:
            parts[0] += f" in column {self.text_column!r}"
        if self.labels:
            parts.append(
                f"{_counted(len(self.by_label()), 'label')} in column {self.label_column!r}"
            )
        if self.labels and "" in self.labels:
            parts.append(f"{self.labels.count(''):,} without a label")
        skipped = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        return ", ".join(parts) + (f". Rows skipped: {skipped}." if skipped else ".")


def read_table(
    path: str | os.PathLike[str],
    text_column: str | None = None,
    label_column: str | None = None,
    *,
    labels: bool = True,
) -> Table:
    """Reads .txt, .csv, .tsv, .jsonl, .json or .xlsx, or for "-" standard input.

    A column is named by its heading, or by its number from 1. Without `labels`, none are sought.
    """
    source = os.fspath(path)
    name = "standard input" if source == "-" else source
    grid = read_grid(source, name)
    rows = [row for row in grid.rows if any(map(str.strip, row))]
    skipped = {"empty": len(grid.rows) - len(rows), "on other sheets": grid.unread}

    top: int | None = 0 if grid.header else None
    if grid.header is None and rows:
        top = columns.header_row(rows, [n for n in (text_column, label_column) if n])
    header: list[str] = []
    if top is not None and rows:
        header, rows, skipped["above the header"] = rows[top], rows[top + 1 :], top
        skipped["that repeat the header"] = rows.count(header)
        rows = [row for row in rows if row != header]
    if not rows:
        raise UserError(f"{name} has no texts.")
    if grid.typed:
        _check_widths(header, rows, name)
    if grid.header is False:  # Plain lines, among files of which others have columns.
        text_column = label_column = None

    found = columns.columns_of(header, rows)
    text = columns.text_column(found, text_column, name)
    label = columns.label_column(found, text, label_column, name) if labels else None
    kept = [row for row in rows if _cell(row, text)]
    if not kept:
        raise UserError(f"{name} has no texts in its column {text.heading!r}.")
    skipped["without a text"] = len(rows) - len(kept)
    return Table(
        name,
        [_cell(row, text) for row in kept],
        label and merged(_cell(row, label) for row in kept),
        text.heading if header or len(found) > 1 else None,
        label and label.heading,
        {reason: count for reason, count in skipped.items() if count},
    )


def merged(labels: Iterable[str]) -> list[str]:
    """Gives labels that differ only in case, or as 1 does from 1.0, their commonest spelling."""
    plain = [unicodedata.normalize("NFC", label) for label in labels]
    plain = [m[1] if (m := _WHOLE_NUMBER.fullmatch(label)) else label for label in plain]
    spelling: dict[str, str] = {}
    for label, _ in collections.Counter(plain).most_common():
        spelling.setdefault(label.casefold(), label)
    return [spelling[label.casefold()] for label in plain]


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _cell(row: list[str], column: columns.Column) -> str:
    cell = " ".join(row[column.place].split()) if column.place < len(row) else ""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell  # As `sheets` wrote it.


def _check_widths(header: list[str], rows: list[list[str]], name: str) -> None:
    """A text with an unquoted delimiter would otherwise lose its end, and get it as its label."""
    usual = collections.Counter(map(len, rows)).most_common(1)[0][0]
    model = header or next(row for row in rows if len(row) == usual)
    used = max(i + 1 for i, cell in enumerate(model) if cell.strip())
    for row in rows:
        if len(row) > len(model) and any(map(str.strip, row[used:])):
            raise UserError(
                f"In {name}, the row that begins {row[0][:40]!r} has too many cells. "
                "Give each column a heading, and put quotes around a text that has the delimiter."
            )
