"""What a user says about how to read a file, and the texts and labels that come of it."""

import dataclasses
import numbers
from typing import Any, NamedTuple

from ppvae_jax.errors import wrong_argument

_MARKS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_NUMBERED = "text_column", "label_column", "sheet"
_SHOWN_TEXTS = 5

Labels = tuple[str, ...]  # Of one row.


class Reading(NamedTuple):
    """The flags of every command that reads a file. None leaves the choice to the reader."""

    text_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    split: str | None = None
    label_separator: str | None = None
    missing: str | None = None

    @classmethod
    def of(cls, **given: Any) -> "Reading":
        """From a Python call's keywords."""
        for field, value in given.items():
            if field in _NUMBERED and isinstance(value, numbers.Integral) and value is not True:
                given[field] = str(value)
            elif field in _NUMBERED and value == "":
                given[field] = None
            elif not (value is None or (isinstance(value, str) and value)):
                wanted = "a name or number" if field in _NUMBERED else "a name"
                raise wrong_argument(field, value, wanted)
        return cls(**given)

    def given(self) -> set[str]:
        """The names of the fields that are set."""
        return {field for field, value in self._asdict().items() if value is not None}

    def columns(self) -> list[str]:
        """Those that are named or numbered, in lower case."""
        return [each.strip().casefold() for each in (self.text_column, self.label_column) if each]

    def spelled(self, fields: set[str]) -> str:
        """Some of the fields as they are typed, such as `--sheet '2'`."""
        flags = (f"--{field.replace('_', '-')} {getattr(self, field)!r}" for field in fields)
        return " and ".join(sorted(flags))


def mark_of(separator: str | None) -> str | None:
    """A separator as it stands in a file. It is empty for "none"."""
    return separator and {**_MARKS, "none": ""}.get(separator.lower(), separator)


class Given(NamedTuple):
    """The rows that a table was read from, as they were."""

    columns: dict[str, list[str]]
    at: list[int]  # The row of each of the table's texts.
    text: str
    labels: list[str]  # One column, or several of 0 and 1.
    joiner: str = ""  # Between two labels in a cell.
    types: Any = None  # As a `Grid`'s.
    path: str | None = None  # Of its file, or "-".
    keys: tuple[Any, ...] = ()  # Of a dict of texts by label, also those that have no texts.

    @property
    def size(self) -> int:
        return len(self.columns[self.text])


@dataclasses.dataclass(frozen=True)
class Table:
    """What `read_table` found in a file.

    Attributes:
        name: the file's path, or "standard input".
        texts: each on one line, with single spaces.
        labels: one for each text, or None if the file has none. It is empty where the row has
            none, and the first where the row has several.
        text_column: its heading or number. None for a file of plain lines.
        label_column: its heading or number. None without labels, and for 0/1 columns.
        skipped: how many rows gave no text, by the reason.
        all_labels: every label of each text, or None if the file has none.
        encoding: None for a workbook or Parquet.
        separator: None unless the file is a delimited table.
        sheet: the one that was read, of a workbook.
        warnings: what the user should know of this reading, each with the flag that changes it.
    """

    name: str
    texts: list[str]
    labels: list[str] | None
    text_column: str | None
    label_column: str | None
    skipped: dict[str, int]
    all_labels: list[Labels] | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    warnings: tuple[str, ...] = ()
    _given: Given = dataclasses.field(kw_only=True, repr=False, compare=False)

    @property
    def _has_ticks(self) -> bool:
        """Whether its labels are columns of 0 and 1."""
        return len(self._given.labels) > 1

    @property
    def _has_several(self) -> bool:
        return any(labels[1:] for labels in self.all_labels or ())

    def by_label(self) -> dict[str, list[str]]:
        """The texts of each label. A text with several is under each.

        Example:
            >>> read_table("tickets.csv").by_label()
            {'refund': ['I was charged twice'], 'repair': ['The chain slips']}
        """
        groups: dict[str, list[str]] = {}
        for text, labels in zip(self.texts, self.all_labels or (), strict=False):
            for label in labels:
                groups.setdefault(label, []).append(text)
        return groups

    def __str__(self) -> str:
        """How the file was understood, in a line, and a line for each warning."""
        usual = self.encoding in (None, "ascii", "utf-8", "utf-8-sig")
        name = self.name if usual else f"{self.name} ({self.encoding})"
        parts = [f"{name}: {_counted(len(self.texts), 'text')}"]
        if self.text_column:
            parts[0] += f" in column {self.text_column!r}"
        if self.all_labels:
            where = f"column {self.label_column!r}" if self.label_column else "columns of 0 and 1"
            parts.append(f"{_counted(len(self.by_label()), 'label')} in {where}")
            if several := sum(len(labels) > 1 for labels in self.all_labels):
                parts.append(f"{several:,} with several")
            if without := self.all_labels.count(()):
                parts.append(f"{without:,} without a label")
        skipped = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        line = ", ".join(parts) + (f". Rows skipped: {skipped}." if skipped else ".")
        return "\n".join([line, *(f"Warning: {warning}" for warning in self.warnings)])


def facts_of(table: Table) -> dict[str, Any]:
    """What `ppvae inspect` shows of a file."""
    return {
        "rows": len(table.texts),
        "labels": {label: len(texts) for label, texts in table.by_label().items()},
        "texts": table.texts[:_SHOWN_TEXTS],
        "text_column": table.text_column,
        "label_column": table.label_column,
        "unlabelled": table.labels.count("") if table.labels else len(table.texts),
        "skipped": table.skipped,
        "encoding": table.encoding,
        "separator": table.separator,
        "sheet": table.sheet,
        "warnings": list(table.warnings),
    }


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
