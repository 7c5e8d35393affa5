"""Which of a table's columns hold the texts and the labels: as named, as headed, or as filled."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Sequence

from ppvae_jax.errors import UserError
from ppvae_jax.tables.cells import WORDS, Kind, is_missing, items_of, kind_of
from ppvae_jax.tables.grid import UNCALCULATED, Rows

TEXT_HEADINGS = {"text", "texts", "sentence", "utterance", "review", "message", "comment", "query"}
TEXT_HEADINGS |= {"question", "headline", "content", "body", "tweet", "phrase", "example"}
TEXT_HEADINGS |= {"sentences", "utterances", "examples", "patterns"}
LABEL_HEADINGS = {"label", "labels", "category", "intent", "class", "topic", "sentiment"}
# A column whose heading ends in one of these words is about the row, and not about its text.
_BOOKKEEPING = {"id", "uuid", "date", "time", "timestamp", "user", "username", "author", "url"}
_BOOKKEEPING |= {"split", "fold", "generated", "confidence"}
YES, NO = {"1", "1.0", "true"}, {"0", "0.0", "false"}
_SAMPLE = 2_000  # Rows, spread over the table, by which its columns are judged.
_FEW = 20  # In fewer rows than this, labels can hardly repeat.


@dataclasses.dataclass(eq=False)
class Column:
    place: int
    heading: str  # Empty if it has none.
    cells: list[str]  # A sample of those that have a value. Of lists, their items.
    holds_lists: bool = False

    @property
    def name(self) -> str:
        """Its heading, or else its number from 1."""
        return self.heading or str(self.place + 1)

    @functools.cached_property
    def kind(self) -> Kind | None:
        """That of most cells."""
        kinds = collections.Counter(map(kind_of, self.cells[:: 1 + len(self.cells) // 100]))
        return max(kinds, key=kinds.__getitem__, default=None)

    @functools.cached_property
    def values(self) -> set[str]:
        return {cell.casefold() for cell in self.cells}

    @property
    def repeats(self) -> bool:
        return 0 < len(self.values) <= len(self.cells) / 2

    @property
    def is_prose(self) -> bool:
        """Unlike labels, texts seldom repeat. Unlike ids and dates, they have words."""
        wordy = sum(" " in cell or not cell.isascii() for cell in self.cells)
        return self.kind in WORDS and not self.repeats and wordy > len(self.cells) / 2

    @property
    def is_labels(self) -> bool:
        """Labels repeat, alone or joined. Ids and dates are none, nor is a headed constant."""
        words = words_of(self.heading)
        if self.kind == Kind.CODE or words[-1:] == ["id"]:
            return self.repeats and not LABEL_HEADINGS.isdisjoint(words)  # As label_id is.
        constant = self.heading and len(self.values) == 1
        if constant or self._is_bookkeeping or (self.holds_lists and self.kind == Kind.SENTENCE):
            return False
        parts = (
            self.cells if self.kind == Kind.SENTENCE else re.split("[,;|]", "|".join(self.cells))
        )
        few = len(self.values) < len(self.cells) < _FEW
        return self.repeats or few or len(set(parts)) <= len(self.cells) / 2

    @property
    def is_yes_or_no(self) -> bool:
        plain = self.heading and not self.holds_lists and not self._is_bookkeeping
        return bool(plain and self.values) and self.values <= YES | NO

    @property
    def _is_bookkeeping(self) -> bool:
        return not _BOOKKEEPING.isdisjoint(words_of(self.heading)[-1:])


def columns_of(header: Sequence[str], rows: Rows) -> list[Column]:
    """Those that have a heading or any cells."""
    some = rows[:: 1 + len(rows) // _SAMPLE]
    columns = []
    for place, (heading, *cells) in enumerate(itertools.zip_longest(header, *some, fillvalue="")):
        filled = [cell for cell in map(str.strip, cells) if not is_missing(cell)]
        lists = [items for items in map(items_of, filled) if items is not None]
        if holds_lists := len(lists) > len(filled) / 2:
            filled = list(itertools.chain.from_iterable(lists))
        if heading.strip() or any(map(str.strip, cells)):
            columns.append(Column(place, " ".join(heading.split()), filled, holds_lists))
    return columns


def words_of(heading: str) -> list[str]:
    """Those of "customer_id", "customerId" and "Customer ID" are the same."""
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).casefold())


def text_column(columns: Sequence[Column], name: str) -> Column:
    """The one column of words under a heading that we know, or else the one with sentences."""
    headed = _headed([c for c in columns if c.kind in (*WORDS, None)], "text", TEXT_HEADINGS)
    others = [c for c in columns if c.cells and c.heading.casefold() not in LABEL_HEADINGS]
    prose = [c for c in others if c.is_prose]
    sentences = [c for c in others if c.kind == Kind.SENTENCE]
    plain = [c for c in others if not c.holds_lists]
    found = headed or [c for c in prose if c in sentences] or prose or sentences
    found = found or [c for c in plain if c.kind in WORDS] or plain
    if len(found) != 1 or any(_rivals(c, found[0]) for c in prose if c not in found):
        raise _unclear(columns, "texts", name)
    return found[0]


def label_columns(columns: Sequence[Column], text: Column, name: str) -> list[Column]:
    """The one under a heading that we know, or the one that repeats, or all those of 0 and 1."""
    others = [c for c in columns if c.cells and c is not text]
    if not (found := _headed(others, "label", LABEL_HEADINGS)):
        found = [c for c in others if c.is_labels or UNCALCULATED in c.values]
        if len(found) > 1 and all(c.is_yes_or_no for c in found):
            return [c for c in others if c.is_yes_or_no]
    if len(found) > 1:
        raise _unclear(columns, "labels", name)
    return found


def named(columns: Sequence[Column], wanted: str, name: str) -> Column:
    """The column with this heading, or else with this number."""
    found = _called(columns, wanted)
    if len(found) != 1:
        count = "several columns" if found else "no column"
        raise UserError(f"{name} has {count} {wanted!r}. Its columns: {listed(columns)}.")
    return found[0]


def all_named(columns: Sequence[Column], wanted: str, name: str) -> list[Column]:
    """One column, or several with commas between their names."""
    names = [wanted] if _called(columns, wanted) else wanted.split(",")
    return [named(columns, each, name) for each in names]


def listed(columns: Sequence[Column]) -> str:
    return ", ".join(column.name for column in columns)


def _called(columns: Sequence[Column], wanted: str) -> list[Column]:
    wanted = " ".join(wanted.split()).casefold()
    found = [c for c in columns if c.heading and c.heading.casefold() == wanted]
    return found or [c for c in columns if str(c.place + 1) == wanted]


def _headed(columns: Sequence[Column], best: str, others: Collection[str]) -> list[Column]:
    exact = [c for c in columns if c.heading.casefold() == best]
    return exact or [c for c in columns if c.heading.casefold() in others]


def _rivals(other: Column, chosen: Column) -> bool:
    """Whether other prose is as likely the texts: it is far fuller, or the heading misleads."""
    heading = chosen.heading.casefold()
    if heading == "headline":
        return sum(map(len, other.cells)) > sum(map(len, chosen.cells))
    fuller = len(other.cells) > 2 * len(chosen.cells) and not other.holds_lists
    return fuller or (heading != "text" and not chosen.is_prose)


def _unclear(columns: Sequence[Column], what: str, name: str) -> UserError:
    return UserError(
        f"Cannot tell which column of {name} holds the {what}. It has: {listed(columns)}.\n"
        "Name or number them with --text-column and --label-column."
    )
