"""Which separator a text file has, if any. Prose has commas too, so a table must show itself."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable

from ppvae_jax.data.files import lines_of
from ppvae_jax.errors import UserError
from ppvae_jax.tables.cells import WORDS, Kind, ends_a_sentence, word_count
from ppvae_jax.tables.columns import TEXT_HEADINGS, Column, columns_of
from ppvae_jax.tables.grid import Rows, is_filled
from ppvae_jax.tables.header import TOP, folded, is_plain_header
from ppvae_jax.tables.reading import Reading

SEPARATORS = "\t;|,@"  # Of two that fit equally, the one that is rarer in prose wins.
NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
QUOTED_WORDS = re.compile(r'\s*"[^"\r\n]*"( "[^"\r\n]*")+[\r\n]')  # The header of R's write.table.
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 1_000, 2**17
_NEARLY_ALL = 0.9
_FEWEST_LINES = 4  # In fewer, any pattern may be chance.

# Lines that may be a label and a text, and the flags that would read them so.
_MARK = r"(?P<mark>[^\w\s.,'\u2019\"()\[\]{}/?!-]{1,5}| - )"
_DOUBTS = (
    # 1 text, or DESC:def text
    (r"^(?P<label>[-+]?\d{1,3}|\w+[:_][\w:]+|[a-z]+(?= [A-Z][a-z]))(?P<mark> )\S", ""),
    # text. label
    (r"[.!?](?P<mark> )(?P<label>[\w:-]{1,40})$", " --label-column 2"),
    # text, label
    (r"(?P<mark>,) (?P<label>[\w:-]{1,40})$", ""),
    # text~label
    (rf"\S ?{_MARK} ?(?P<label>[-+]?\w+([ :-]\w+){{0,3}})$", ""),
    # label: text
    (rf"^(?P<label>[-+]?\w[\w-]{{0,40}}) ?{_MARK} ?\S", ""),
)


def separator_of(text: str, reading: Reading, tabular: bool) -> str | None:
    """The separator that gives a header, or else a table. `tabular` is for a .csv or a .tsv."""
    samples = {separator: sample(text, separator) for separator in SEPARATORS}
    headed = [s for s, rows in samples.items() if has_header(rows, reading)]
    if fitting := headed or [s for s, rows in samples.items() if _is_table(rows, s, tabular)]:
        return max(fitting, key=lambda separator: _evenness(samples[separator]))
    if QUOTED_WORDS.match(text):
        return " "
    if reading.label_column in ("1", "2") or reading.text_column == "2":
        rows = cut_once(lines_of(text[:_SAMPLE_CHARACTERS]), reading)
        if any(column.repeats for column in edges(list(filter(is_filled, rows)))):
            return " "
    return None


def check_is_prose(lines: list[str], name: str) -> None:
    """Asks for the separator where nearly all lines begin or end with one of a few labels."""
    some = [line.strip() for line in lines[:: 1 + len(lines) // _SAMPLE_ROWS] if line.strip()]
    some = [line if len(line) < 200 else line[:100] + line[-100:] for line in some]
    for pattern, flags in _DOUBTS if len(some) >= _FEWEST_LINES else ():
        found = [match for line in some if (match := re.search(pattern, line))]
        for mark, count in collections.Counter(m["mark"] for m in found).most_common(1):
            labels = {match["label"] for match in found}
            if count >= _NEARLY_ALL * len(some) and 1 < len(labels) <= count / 2:
                raise UserError(
                    f"The lines of {name} seem to have labels, such as {found[0]['label']!r}. "
                    f"If so, pass --separator {'space' if mark == ' ' else repr(mark)}{flags}. "
                    "If each line is one text, pass --separator none."
                )


def sample(text: str, separator: str) -> Rows:
    """The first rows that are not empty. Quotes are quoting, unless the rows are evener without."""
    start = text[:_SAMPLE_CHARACTERS]
    bare = _first(line.split(separator) for line in lines_of(start))
    if len(separator) > 1 or '"' not in start:
        return bare
    quoted = _first(csv.reader(io.StringIO(start, newline=""), delimiter=separator))
    return max(quoted, bare, key=_evenness)


def has_header(rows: Rows, reading: Reading) -> bool:
    """Whether one of the first rows heads texts and labels, or heads texts in an even table."""
    for i, row in enumerate(rows[:TOP]):
        even = len(row) > 1 and sum(len(each) == len(row) for each in rows) > len(rows) / 2
        tidy = not is_spaced([row]) or (i == 0 and max(map(word_count, row)) <= 2)
        if is_plain_header(row, reading) or (even and tidy and TEXT_HEADINGS & {*folded(row)}):
            return True
    return False


def cut_once(lines: list[str], reading: Reading) -> Rows:
    """At the first space, or at the last if the user says that the label comes second."""
    last = reading.label_column == "2" or reading.text_column == "1"
    return [line.rsplit(maxsplit=1) if last else line.split(maxsplit=1) for line in lines]


def share_cut(rows: Rows) -> float:
    return sum(len(row) > 1 for row in rows) / max(len(rows), 1)


def is_spaced(rows: Rows) -> bool:
    """Whether in most rows a space follows every separator, as it does in prose."""
    cut = [row for row in rows if len(row) > 1]
    return sum(all(cell.startswith(" ") for cell in row[1:]) for row in cut) > len(cut) / 2


def edges(rows: Rows) -> list[Column]:
    """The first cells and the last, which a separator within a text does not shift."""
    cut = [row for row in rows if len(row) > 1]
    return [Column(i, "", [cell for row in cut if (cell := row[i].strip())]) for i in (0, -1)]


def are_tags(column: Column) -> bool:
    """Whether it holds labels that could not be pieces of sentences."""
    pieces = sum(ends_a_sentence(c) or word_count(c) > 4 for c in column.cells)
    return column.is_labels and pieces <= (1 - _NEARLY_ALL) * len(column.cells) + 1


def _first(rows: Iterable[list[str]]) -> Rows:
    return list(itertools.islice(filter(is_filled, rows), _SAMPLE_ROWS))


def _is_table(rows: Rows, separator: str, tabular: bool) -> bool:
    """A .csv or a .tsv is taken at its word. Any other file must be cut in nearly every line."""
    if share_cut(rows) <= 0.5 or (share_cut(rows[1:]) < _NEARLY_ALL and not tabular):
        return False
    first, last = edges(rows)
    if separator == "@":
        addresses = any(re.search(r"\w\.\w", cell) for cell in last.cells)
        mentions = sum(row[0].endswith(" ") for row in rows) >= len(rows) / 2
        return are_tags(last) and not addresses and not mentions
    columns = columns_of((), rows) if _evenness(rows) > 0.5 else []
    if separator != "\t" and is_spaced(rows):
        return (tabular or separator != ",") and _is_more_than_punctuation(rows, columns, tabular)
    full = [column for column in columns if len(column.cells) > len(rows) / 2]
    if (columns and tabular) or (len(full) > 1 and separator == "\t"):
        return True
    short = len(full) > 1 and any(column.kind != Kind.SENTENCE for column in full)
    even = len(rows) >= _FEWEST_LINES and _evenness(rows) >= _NEARLY_ALL
    return (short and even) or are_tags(first) or are_tags(last)


def _is_more_than_punctuation(rows: Rows, columns: list[Column], tabular: bool) -> bool:
    """Whether a mark with a space after it sets off labels or numbers, and not "Hello"."""
    if len(rows[0]) == 1 and folded(rows[0])[0] in TEXT_HEADINGS:
        return False
    first, last = edges(rows)
    later = [column for column in (last, *columns) if column.place]
    if any(are_tags(column) and (tabular or column.repeats) for column in later):
        return True
    if are_tags(first) and first.repeats:
        sentences = sum(row[0][:1].isupper() and row[-1].strip()[:1].islower() for row in rows)
        return sentences <= len(rows) / 2
    return tabular and any(column.kind not in (*WORDS, None) for column in columns)


def _evenness(rows: Rows) -> float:
    """The share of rows that have the commonest number of cells above one."""
    counts = collections.Counter(len(row) for row in rows if len(row) > 1)
    return max(counts.values(), default=0) / max(len(rows), 1)
