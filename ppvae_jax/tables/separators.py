"""Which separator a text file has, if any. Prose has commas too, so a table must show itself."""

import collections
import csv
import io
import itertools
import re

from ppvae_jax.data.files import lines_of
from ppvae_jax.errors import UserError
from ppvae_jax.tables.cells import WORDS, Kind, ends_a_sentence, word_count
from ppvae_jax.tables.columns import LABEL_HEADINGS, TEXT_HEADINGS, Column, columns_of
from ppvae_jax.tables.grid import Rows, folded, is_filled
from ppvae_jax.tables.header import TOP, is_text_heading
from ppvae_jax.tables.reading import Reading, mark_of

QUOTED_WORDS = re.compile(r'\s*"[^"\r\n]*"( "[^"\r\n]*")+[\r\n]')  # The header of R's write.table.
_SEPARATORS = "\t;|,@"  # Of two that fit equally, the one that is rarer in prose wins.
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 1_000, 2**17
_NEARLY_ALL = 0.9
_FEWEST_LINES = 4  # In fewer, any pattern may be chance.

# Lines that may be a label and a text, and the flags that would read them so.
_MARK = r"(?P<mark>[^\w\s.,'\u2019\"()\[\]{}/?!-]{1,5}| - )"
_DOUBTS = (
    # 1 text, or DESC:def text
    (r"^(?P<label>[-+]?\d{1,3}|\w+[:_][\w:]+|[a-z]+(?= [A-Z][a-z]))(?P<mark> )\S", ""),
    (r"[.!?](?P<mark> )(?P<label>[\w:-]{1,40})$", " --label-column 2"),  # text. label
    (r"(?P<mark>,) (?P<label>[\w:-]{1,40})$", ""),  # text, label
    (rf"\S ?{_MARK} ?(?P<label>[-+]?\w+([ :-]\w+){{0,3}})$", ""),  # text~label
    (rf"^(?P<label>[-+]?\w[\w-]{{0,40}}) ?{_MARK} ?\S", ""),  # label: text
)


def separator_of(text: str, reading: Reading, tabular: bool) -> str:
    """The given one if the file has it, or the one that gives a header, or a table, or else "".

    `tabular` is for a .csv or a .tsv.
    """
    start = text[:_SAMPLE_CHARACTERS]
    if (given := mark_of(reading.separator)) is not None:
        rows = _sample(start, given) if given else []
        if not given or _share_cut(rows) > 0.5 or _has_header(rows, reading):
            return given
    samples = {separator: _sample(start, separator) for separator in _SEPARATORS}
    headed = [s for s, rows in samples.items() if _has_header(rows, reading)]
    if fitting := headed or [s for s, rows in samples.items() if _is_table(rows, s, tabular)]:
        return max(fitting, key=lambda separator: _evenness(samples[separator]))
    numbered = reading.label_column in ("1", "2") or reading.text_column == "2"
    repeats = numbered and any(c.repeats for c in edges(cut_once(lines_of(start), reading)))
    return " " if repeats or QUOTED_WORDS.match(text) else ""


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


def cut_once(lines: list[str], reading: Reading) -> Rows:
    """At the first space, or at the last if the user says that the label comes second."""
    last = reading.label_column == "2" or reading.text_column == "1"
    return [line.rsplit(maxsplit=1) if last else line.split(maxsplit=1) for line in lines]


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


def _sample(start: str, separator: str) -> Rows:
    """The first rows that are not empty. Quotes are quoting, unless the rows are evener without."""
    readings: list = [(line.split(separator) for line in lines_of(start))]
    if len(separator) == 1 and '"' in start:
        readings.insert(0, csv.reader(io.StringIO(start, newline=""), delimiter=separator))
    firsts = (list(itertools.islice(filter(is_filled, rows), _SAMPLE_ROWS)) for rows in readings)
    return max(firsts, key=_evenness)


def _has_header(rows: Rows, reading: Reading) -> bool:
    """Whether one of the first rows heads texts and labels, or heads texts in an even table."""
    text, label = (
        {each.strip().casefold()} if each and not each.isdecimal() else set()
        for each in (reading.text_column, reading.label_column)
    )
    for i, row in enumerate(rows[:TOP]):
        cells = set(folded(row))
        texts, labels = (TEXT_HEADINGS | text) & cells, (LABEL_HEADINGS | label) & cells
        even = len(row) > 1 and sum(len(each) == len(row) for each in rows) > len(rows) / 2
        tidy = not is_spaced([row]) or (i == 0 and max(map(word_count, row)) <= 2)
        if texts and (labels - texts or (even and tidy)):
            return True
    return False


def _is_table(rows: Rows, separator: str, tabular: bool) -> bool:
    """A .csv or a .tsv is taken at its word. Any other file must be cut in nearly every line."""
    if _share_cut(rows) <= 0.5 or (_share_cut(rows[1:]) < _NEARLY_ALL and not tabular):
        return False
    first, last = edges(rows)
    if separator == "@":
        addresses = any(re.search(r"\w\.\w", cell) for cell in last.cells)
        mentions = sum(row[0].endswith(" ") for row in rows) >= len(rows) / 2
        return are_tags(last) and not addresses and not mentions
    columns = columns_of((), rows) if _evenness(rows) > 0.5 else []
    if separator != "\t" and len(rows[0]) == 1 and word_count(rows[0][0]) <= 2:
        # A short first line is a table's title, or heads one column of sentences with commas.
        if is_spaced(rows) or is_text_heading(rows[0][0]):
            return are_tags(last) and last.repeats and not is_spaced(rows)
        if first.is_prose and last.is_prose:
            return False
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
    first, last = edges(rows)
    if any(c.place and are_tags(c) and (tabular or c.repeats) for c in (last, *columns)):
        return True
    if are_tags(first) and first.repeats:
        sentences = sum(row[0][:1].isupper() and row[-1].strip()[:1].islower() for row in rows)
        return sentences <= len(rows) / 2
    return tabular and any(column.kind not in (*WORDS, None) for column in columns)


def _share_cut(rows: Rows) -> float:
    return sum(len(row) > 1 for row in rows) / max(len(rows), 1)


def _evenness(rows: Rows) -> float:
    """The share of rows that have the commonest number of cells above one."""
    counts = collections.Counter(len(row) for row in rows if len(row) > 1)
    return max(counts.values(), default=0) / max(len(rows), 1)
