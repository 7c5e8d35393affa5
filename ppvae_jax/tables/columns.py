"""Which of a table's columns hold the texts and the labels: as named, as headed, or as filled."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Sequence

from ppvae_jax.errors import UserError
from ppvae_jax.tables import nested
from ppvae_jax.tables.grid import (
    MISSING,
    NESTED,
    NO,
    UNCALCULATED,
    WORDS,
    YES,
    Kind,
    Rows,
    cell_at,
    cell_of,
    items_of,
    kind_of,
    value_of,
)

EXAMPLES_HEADINGS = {"texts", "sentences", "utterances", "examples", "patterns", "samples"}
TEXT_HEADINGS = {"text", "sentence", "utterance", "review", "message", "comment", "query"}
TEXT_HEADINGS |= {"question", "headline", "content", "body", "tweet", "phrase", "example"}
TEXT_HEADINGS |= EXAMPLES_HEADINGS
LABEL_HEADINGS = {"label", "labels", "category", "intent", "class", "topic", "sentiment"}
HEADINGS = TEXT_HEADINGS | LABEL_HEADINGS
# A column whose heading ends in one of these words is about the row, and not about its text.
_BOOKKEEPING = {"id", "uuid", "date", "time", "timestamp", "user", "username", "author", "url"}
_BOOKKEEPING |= {"split", "fold", "generated", "confidence"}
SAMPLE = 2_000  # Rows by which a table is judged.
_FEW = 20  # In fewer rows than this, labels can hardly repeat.
_MOST_PATHS = 100  # In one column.


@dataclasses.dataclass(eq=False)
class Column:
    place: int
    heading: str  # Empty if it has none.
    cells: list[str]  # A sample of those that have a value. Of lists, their items.
    holds_lists: bool = False
    holds_objects: bool = False
    path: nested.Path = ()  # Within the objects at its place.

    def cell(self, row: list[str]) -> str:
        cell = cell_at(row, self.place)
        return _within(cell, self.path) if self.path else cell

    @property
    def name(self) -> str:
        """Its heading, or else its number from 1."""
        return self.heading or str(self.place + 1)

    @property
    def key(self) -> str:
        """Its heading, or the end of its path."""
        return self.heading.rpartition(".")[2].casefold()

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
        if self.is_bookkeeping or self.holds_objects or (self.heading and len(self.values) == 1):
            return False
        if self.kind == Kind.SENTENCE:
            return not self.holds_lists and (self.repeats or self._has_a_repeat)
        parts = set(re.split("[,;|#]", "|".join(self.cells)))
        return self.repeats or self._has_a_repeat or len(parts) <= len(self.cells) / 2

    @property
    def has_words(self) -> bool:
        wordy = self.kind in WORDS or any(map(str.isalpha, "".join(self.cells)))
        return not self.cells or (wordy and not self.holds_objects and bool(self.values - YES - NO))

    @property
    def is_yes_or_no(self) -> bool:
        plain = self.heading and not self.holds_lists and not self.is_bookkeeping
        return bool(plain and self.values) and self.values <= YES | NO

    @property
    def is_bookkeeping(self) -> bool:
        return not _BOOKKEEPING.isdisjoint(words_of(self.heading)[-1:])

    @property
    def _has_a_repeat(self) -> bool:
        return len(self.values) < len(self.cells) < _FEW


def sample_of(rows: Rows) -> Rows:
    return rows[:: 1 + len(rows) // SAMPLE]


def columns_of(header: Sequence[str], rows: Rows) -> list[Column]:
    """Those that have a heading or any cells, and after each, one for each path within it."""
    columns = []
    every = itertools.zip_longest(header, *sample_of(rows), fillvalue="")
    for place, (heading, *cells) in enumerate(every):
        if (heading := " ".join(heading.split())) or any(map(str.strip, cells)):
            paths = collections.Counter(
                p for c in dict.fromkeys(cells) for p in nested.paths_in(value_of(c))
            )
            for path in [(), *dict(paths.most_common(_MOST_PATHS))]:
                name = ".".join(map(str, [heading or place + 1, *path])) if path else heading
                if not (path and name in header):  # We wrote it as a column of its own.
                    columns.append(_column(place, name, path, cells))
    return columns


def words_of(heading: str) -> list[str]:
    """Those of "customer_id", "customerId" and "Customer ID" are the same."""
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).casefold())


def text_column(columns: Sequence[Column], name: str) -> Column:
    """The one column of words under a heading that we know, or else the one with sentences."""
    flat = [c for c in columns if not c.holds_objects]
    headed = _headed([c for c in flat if c.kind in (*WORDS, None)], "text", TEXT_HEADINGS)
    others = [c for c in flat if c.cells and c.key not in LABEL_HEADINGS]
    prose = [c for c in others if c.is_prose]
    sentences = [c for c in others if c.kind == Kind.SENTENCE]
    plain = [c for c in others if not c.holds_lists]
    found = headed or [c for c in prose if c in sentences] or prose or sentences
    found = found or [c for c in plain if c.kind in WORDS] or plain
    if len(found) != 1 or any(_rivals(c, found[0]) for c in prose if c not in found):
        raise unclear(columns, "texts", name)
    return found[0]


def label_columns(columns: Sequence[Column], text: Column, name: str) -> list[Column]:
    """The one under a heading that we know, or the one that repeats, or all those of 0 and 1.

    One in another object than the text may be about anything, and is taken only if it is named.
    So is a column of numbers beside nested texts, where exports keep counts and flags.
    """
    others = [c for c in columns if c.cells and c is not text]
    beside = [c for c in others if not c.path or _share_an_object(c, text)]
    if not (found := _headed(beside, "label", LABEL_HEADINGS)):
        found = [c for c in others if c.is_labels or UNCALCULATED in c.values]
        counters = [c for c in found if c.kind == Kind.NUMBER or c.values <= YES | NO]
        if any(c not in beside for c in found) or (counters and "." in text.heading.rstrip(".")):
            raise unclear(columns, "labels", name)
        if len(found) > 1 and all(c.is_yes_or_no for c in found):
            return [c for c in beside if c.is_yes_or_no]
    if len(found) > 1:
        raise unclear(columns, "labels", name)
    return found


def named(columns: Sequence[Column], wanted: str, name: str) -> Column:
    """The column with this heading or path, or else with this number, or else this last key."""
    if len(found := _called(columns, wanted)) != 1:
        count = "several columns" if found else "no column"
        raise UserError(f"{name} has {count} {wanted!r}. Its columns: {listed(columns)}.")
    return found[0]


def all_named(columns: Sequence[Column], wanted: str, name: str) -> list[Column]:
    """One column, or several with commas between their names, or "none"."""
    if _called(columns, wanted):
        return [named(columns, wanted, name)]
    return [named(columns, each, name) for each in wanted.split(",") if each.lower() != "none"]


def free_name(taken: Collection[str], *names: str) -> str:
    numbered = (f"{names[0]}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain(names, numbered) if name not in taken)


def listed(columns: Sequence[Column]) -> str:
    """Of many, without those that only lead to others."""
    return ", ".join(c.name for c in columns if not c.holds_objects or len(columns) < _FEW / 2)


def unclear(columns: Sequence[Column], what: str, name: str) -> UserError:
    return UserError(
        f"Cannot tell which column of {name} holds the {what}. It has: {listed(columns)}.\n"
        "Name or number them with --text-column and --label-column, which also takes none."
    )


def _within(cell: str, path: nested.Path) -> str:
    value = nested.follow(value_of(cell), path)
    return cell_of(nested.leaves(value) if isinstance(value, list) else value)


def _column(place: int, heading: str, path: nested.Path, cells: list[str]) -> Column:
    own = {cell: (_within(cell, path) if path else cell).strip() for cell in set(cells)}
    filled = [own[cell] for cell in cells if own[cell].casefold() not in MISSING]
    typed = [cell for cell in cells if not isinstance(value_of(cell), str | None)]
    objects = any(NESTED.match(own[cell]) for cell in typed)
    lists = [items for items in map(items_of, filled) if items is not None]
    if holds_lists := len(lists) > len(filled) / 2:
        filled = list(itertools.chain.from_iterable(lists))
    return Column(place, heading, filled, holds_lists, objects, path)


def _share_an_object(one: Column, other: Column) -> bool:
    return (one.place, one.path[:-1]) == (other.place, other.path[:-1])


def _called(columns: Sequence[Column], wanted: str) -> list[Column]:
    wanted = " ".join(wanted.split()).casefold()
    found = [c for c in columns if c.heading and c.heading.casefold() == wanted]
    found = found or [c for c in columns if str(c.place + 1) == wanted and not c.path]
    return found or [c for c in columns if c.heading.casefold().endswith(f".{wanted}")]


def _headed(columns: Sequence[Column], best: str, others: Collection[str]) -> list[Column]:
    """A column of its own comes before one within an object, such as `spans.text`."""
    known = [c for c in columns if c.key in others]
    known = [c for c in known if c.key == c.heading.casefold()] or known
    return [c for c in known if c.key == best] or known


def _rivals(other: Column, chosen: Column) -> bool:
    """Whether other prose is as likely the texts: it is far fuller, or the heading misleads."""
    if chosen.key == "headline":
        return sum(map(len, other.cells)) > sum(map(len, chosen.cells))
    if chosen.path and not other.path:
        return len(other.cells) >= len(chosen.cells)
    fuller = len(other.cells) > 2 * len(chosen.cells)
    fuller &= not other.holds_lists or len(chosen.cells) == 1
    return fuller or (chosen.key != "text" and not chosen.is_prose)
