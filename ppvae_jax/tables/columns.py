"""Which of a table's columns hold the texts and the labels: as named, as headed, or as filled."""

import collections
import itertools
import re
from collections.abc import Collection, Sequence

from ppvae_jax.errors import UserError
from ppvae_jax.tables import grid, nested
from ppvae_jax.tables.grid import MISSING, NO, WORDS, YES, Rows, cell_at, kind_of, value_of

EXAMPLES_HEADINGS = {"texts", "sentences", "utterances", "examples", "patterns", "samples"}
TEXT_HEADINGS = {"text", "sentence", "utterance", "review", "message", "comment", "query"}
TEXT_HEADINGS |= {"question", "headline", "content", "body", "tweet", "phrase", "example"}
TEXT_HEADINGS |= EXAMPLES_HEADINGS
LABEL_HEADINGS = {"label", "labels", "category", "intent", "class", "topic", "sentiment"}
HEADINGS = TEXT_HEADINGS | LABEL_HEADINGS
# A column whose heading ends in one of these words is about the row, and not about its text.
_BOOKKEEPING = {"id", "uuid", "date", "time", "timestamp", "user", "username", "author", "url"}
_BOOKKEEPING |= {"split", "fold", "generated", "confidence"}
_FEW = 20  # In fewer rows than this, labels can hardly repeat.
_MOST_PATHS = 100  # In one column.


class Column:
    """What some cells of a column are like, or with a `path`, what is at that path within them."""

    def __init__(
        self, sample: Sequence[str], place: int = 0, heading: str = "", path: nested.Path = ()
    ):
        self.place, self.heading, self.path = place, heading, path
        self.name = heading or str(place + 1)
        self.key = heading.rpartition(".")[2].casefold()  # Its heading, or the end of its path.

        own = {cell: (nested.within(cell, path) if path else cell).strip() for cell in set(sample)}
        typed = [cell for cell in sample if not isinstance(value_of(cell), str | None)]
        self.holds_objects = any(nested.NESTED.match(own[cell]) for cell in typed)
        filled = [own[cell] for cell in sample if own[cell].casefold() not in MISSING]
        lists = [items for items in map(nested.items_of, filled) if items is not None]
        self.holds_lists = len(lists) > len(filled) / 2

        self.cells = cells = list(itertools.chain(*lists)) if self.holds_lists else filled
        self.values = {cell.casefold() for cell in cells}
        self.repeats = 0 < len(self.values) <= len(cells) / 2
        kinds = collections.Counter(map(kind_of, cells[:: 1 + len(cells) // 100]))
        self.kind = max(kinds, key=kinds.__getitem__, default=None)
        self.holds_tokens = self.kind == "name" and len(cells) > 3 * len(filled)
        # Unlike labels, texts seldom repeat. Unlike ids and dates, they have words.
        wordy = sum(" " in cell or not cell.isascii() for cell in cells) > len(cells) / 2
        self.is_prose = self.kind in WORDS and wordy and not self.repeats

    def cell(self, row: list[str]) -> str:
        cell = cell_at(row, self.place)
        return nested.within(cell, self.path) if self.path else cell

    @property
    def is_labels(self) -> bool:
        """Labels repeat, alone or joined. Ids and dates are none, nor is a headed constant."""
        words = words_of(self.heading)
        if self.kind == "code" or words[-1:] == ["id"]:
            return self.repeats and not LABEL_HEADINGS.isdisjoint(words)  # As label_id is.
        constant = self.heading and len(self.values) == 1
        if constant or self.holds_objects or is_bookkeeping(self.heading):
            return False
        repeats = self.repeats or len(self.values) < len(self.cells) < _FEW
        if self.kind == "sentence":
            return repeats and not self.holds_lists
        return repeats or len(set(re.split("[,;|#]", "|".join(self.cells)))) <= len(self.cells) / 2

    @property
    def is_tags(self) -> bool:
        """Whether it holds labels that could not be pieces of sentences."""
        pieces = sum(not grid.is_phrase(cell) for cell in self.cells)
        return self.is_labels and pieces <= len(self.cells) / 10 + 1

    @property
    def has_words(self) -> bool:
        wordy = self.kind in WORDS or any(map(str.isalpha, "".join(self.cells)))
        return not self.cells or (wordy and not self.holds_objects and bool(self.values - YES - NO))


def columns_of(rows: Rows, header: Sequence[str] = ()) -> list[Column]:
    """Those that have a heading or any cells, and after each, one for each path within it."""
    columns = []
    every = itertools.zip_longest(header, *grid.sample_of(rows), fillvalue="")
    for place, (heading, *cells) in enumerate(every):
        if heading.strip() or any(map(str.strip, cells)):
            columns.append(whole := Column(cells, place, " ".join(heading.split())))
            values = map(value_of, dict.fromkeys(cells))
            paths = collections.Counter(path for each in values for path in nested.paths_in(each))
            for path, _ in paths.most_common(_MOST_PATHS):
                name = ".".join(map(str, [whole.name, *path]))
                if name not in header:  # Or else we wrote it as a column of its own.
                    columns.append(Column(cells, place, name, path))
    return columns


def words_of(heading: str) -> list[str]:
    """Those of "customer_id", "customerId" and "Customer ID" are the same."""
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", heading).casefold())


def is_bookkeeping(heading: str) -> bool:
    return not _BOOKKEEPING.isdisjoint(words_of(heading)[-1:])


def text_column(columns: Sequence[Column], name: str) -> Column:
    """The one column of words under a heading that we know, or else the one with sentences."""
    flat = [c for c in columns if not c.holds_objects]
    headed = _headed([c for c in flat if c.kind in (*WORDS, None)], "text", TEXT_HEADINGS)
    others = [c for c in flat if c.cells and c.key not in LABEL_HEADINGS]
    prose = [c for c in others if c.is_prose]
    sentences = [c for c in others if c.kind == "sentence"]
    plain = [c for c in others if not c.holds_lists]
    found = headed or [c for c in prose if c in sentences] or prose or sentences
    found = found or [c for c in others if c.holds_tokens]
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
    home = text.place, text.path[:-1]
    beside = [c for c in others if not c.path or (c.place, c.path[:-1]) == home]
    if not (found := _headed(beside, "label", LABEL_HEADINGS)):
        found = [c for c in others if c.is_labels or grid.UNCALCULATED in c.values]
        counters = [c for c in found if c.kind == "number" or c.values <= YES | NO]
        if any(c not in beside for c in found) or (counters and "." in text.heading.rstrip(".")):
            raise unclear(columns, "labels", name)
        plain = [c for c in beside if c.heading and not is_bookkeeping(c.heading)]
        ticks = [c for c in plain if c.values <= YES | NO and not c.holds_lists]
        if len(found) > 1 and all(c in ticks for c in found):
            return ticks
    if len(found) > 1:
        raise unclear(columns, "labels", name)
    return found


def called(columns: Sequence[Column], wanted: str) -> list[Column]:
    """Those with this heading or path, or else with this number, or else this last key."""
    wanted = " ".join(wanted.split()).casefold()
    found = [c for c in columns if c.heading and c.heading.casefold() == wanted]
    found = found or [c for c in columns if str(c.place + 1) == wanted and not c.path]
    return found or [c for c in columns if c.heading.casefold().endswith(f".{wanted}")]


def named(columns: Sequence[Column], wanted: str, name: str) -> Column:
    if len(found := called(columns, wanted)) != 1:
        count = "several columns" if found else "no column"
        raise UserError(f"{name} has {count} {wanted!r}. Its columns: {listed(columns)}.")
    return found[0]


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
