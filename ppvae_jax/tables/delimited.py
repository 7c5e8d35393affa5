"""A text file as rows: CSV and its kin, fastText, or a text a line."""

import collections
import csv
import functools
import io
import itertools
import re

from ppvae_jax.data import sheets
from ppvae_jax.data.files import lines_of
from ppvae_jax.errors import UserError
from ppvae_jax.tables.columns import LABEL_HEADINGS, TEXT_HEADINGS, Column, columns_of, sample_of
from ppvae_jax.tables.grid import (
    WORDS,
    Grid,
    Kind,
    Rows,
    cell_of,
    check_limits,
    ends_a_sentence,
    folded,
    is_filled,
    word_count,
)
from ppvae_jax.tables.header import TOP, is_text_heading
from ppvae_jax.tables.table import Reading, mark_of

_EXCEL_HINT = re.compile(r"sep=([^\r\n\"])(\r\n|[\r\n])")
_FASTTEXT_LINE = re.compile(r"^\s*__label__[^\s,;|]+\s|\s__label__\S+\s*$")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_MARKDOWN_RULE = re.compile(r"^\|?( *:?-{3,}:? *\|)+( *:?-{3,}:?)? *(\r\n|[\r\n])", re.M)
# A first line such as "# fees" or "[fees]", or any such as "# fees" or "fees:" over a list.
_HEADING = re.compile(r"\A\s*(#+( |intent)|\[[\w :]+\]\r?$)|^(#.*|[\w ]+:)\r?\n\s*[-*+] ", re.M)
_START = 2**16  # Characters.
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


def read_delimited(text: str, name: str, ending: str, reading: Reading) -> Grid:
    if re.search('["\r\n\0]', reading.separator or ""):
        raise UserError(
            f"--separator cannot be {reading.separator!r}. Give the mark between cells."
        )
    if hint := _EXCEL_HINT.match(text):
        text, reading = text[hint.end() :], reading._replace(separator=reading.separator or hint[1])
    if not reading.separator and ending != ".tsv" and _is_fasttext(text):
        return Grid(_fasttext(text), "fastText", header=True)

    tabular = ending in (".csv", ".tsv")
    if separator := separator_of(text, reading, tabular):
        body = _MARKDOWN_RULE.sub("", text, count=1) if separator == "|" else text
        rows = _rows(body, separator, name, reading)
        check_limits(name, columns=max(map(len, rows), default=0))
        return Grid(sheets.unguarded(rows), "a table", separator=separator)
    lines = lines_of(text)
    if not reading.separator:
        if not tabular and (_HEADING.match(text) or _HEADING.findall(text[:_START])[1:]):
            raise UserError(
                f"{name} has headings over lists, and is no table. Save it as .csv, with a "
                "column of labels. If each line is one text, pass --separator none."
            )
        check_is_prose(lines, name)
    if tabular or (not reading.separator and is_text_heading(lines[0]) and lines[1:]):
        return Grid(sheets.unguarded(_one_column(text, lines)), "one column", separator="")
    return Grid([[line] for line in lines], "a text a line", header=False, separator="")


def with_row_names(header: list[str], rows: Rows) -> list[str]:
    """The header, with an empty heading first if R's write.table left that of the row names out."""
    some = sample_of(rows)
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
    width, room = (_extent(header), len(header)) if header else _widths(sample_of(rows))
    long = [row for row in rows if len(row) > width and _extent(row) > width]
    runs_on = sum(any(cell.startswith(" ") for cell in row[1:]) for row in long)
    few = len(long) <= len(rows) / 2
    if not (any(len(row) > room for row in long) or (runs_on and few)):
        return 0
    whole = [row[:2] for row in rows if len(row) == 2 or _extent(row) == 2]
    places = [
        c.place for c in columns_of(header[:2], whole) if c.key in LABEL_HEADINGS or are_tags(c)
    ]
    safe = width == 2 and len(places) == 1 and (few or runs_on > len(long) / 2)
    known = set(folded(row[places[0]] for row in whole)) if safe else set()
    for row in long:
        cells, first = row[: _extent(row)], places == [0]
        label = cells.pop(0 if first else -1)
        # A second label among the cells would be a list of them, typed without quotes.
        several = known.intersection(filter(None, folded(cells)))
        if not safe or several or not (first or label.strip().casefold() in known):
            raise UserError(
                f"In {name}, the row that begins {row[0][:40]!r} has too many cells. Give each "
                "column a heading, and put quotes around a text that has the separator. If each "
                "line is one text, pass --separator none."
            )
        row[:] = [label, separator.join(cells)] if first else [separator.join(cells), label]
    return len(long)


def check_quotes(rows: Rows, text: Column, label: Column, separator: str, name: str) -> None:
    """Refuses a text whose lines are rows, which two stray quotation marks have joined."""
    labels = {label.cell(row).strip() for row in rows} - {""}
    for row in rows:
        if "\n" not in (cell := text.cell(row)) and "\r" not in cell:
            continue
        lines = [line.split(separator) for line in lines_of(cell) if line.strip()]
        before = label.place < text.place
        inner, place = (lines[1:], label.place) if before else (lines[:-1], label.place - len(row))
        if inner and all(len(x) > max(abs(place), 1) and x[place].strip() in labels for x in inner):
            raise UserError(
                f"In {name}, the text that begins {cell[:40]!r} swallows the rows below it. "
                "Remove the stray quotation mark before it."
            )


def _is_fasttext(text: str) -> bool:
    lines = [line for line in lines_of(text[:_START]) if line.strip()]
    marked = [line for line in lines if "__label__" in line and _FASTTEXT_LINE.search(line)]
    return len(marked) > len(lines) / 2


def _fasttext(text: str) -> Rows:
    cell = functools.cache(lambda *labels: cell_of(list(labels)))
    lines = map(_FASTTEXT_LABEL.split, lines_of(text))
    rows = ([cell(*pieces[1::2]), "".join(pieces[::2]).strip()] for pieces in lines)
    return [["label", "text"], *rows]


def _one_column(text: str, lines: list[str]) -> Rows:
    """A spreadsheet puts quotes around a text with commas, and a person does not."""
    try:
        rows = list(csv.reader(io.StringIO(text, newline=""), strict=True))
    except csv.Error:
        rows = []
    return rows if rows and max(map(len, rows)) <= 1 else [[line] for line in lines]


def _rows(text: str, separator: str, name: str, reading: Reading) -> Rows:
    """Quotes are quoting where they are well formed, and otherwise a part of the texts."""
    if separator == " " and not QUOTED_WORDS.match(text):
        return cut_once(lines_of(text), reading)
    if len(separator) > 1:
        return [line.split(separator) for line in lines_of(text)]
    quoted, fault = _quoted(text, separator)
    if fault or (separator not in ",;" and '"' in text):
        # Read as quoting, bare quotes fail, or join several rows.
        bare = [line.split(separator) for line in lines_of(text)]
        if len(bare) > len(quoted) and _is_bare(bare, even=separator in ",;\t|" or not fault):
            return bare
    if fault:
        raise UserError(f"Cannot read {name} at {fault}. Look for a stray quotation mark above.")
    return quoted


def _quoted(text: str, separator: str) -> tuple[Rows, str]:
    """The rows, or else why not. Of the ways to read a quote, the evenest wins."""
    spaced = separator != " " and re.search(rf'[\n{re.escape(separator)}] +"(?!")', text)
    spaces = (False, True) if spaced else (False,)
    escapes = (None, "\\") if '\\"' in text else (None,)  # As in R.
    readings, fault = [], ""
    for skip, escape in itertools.product(spaces, escapes):
        lines = io.StringIO(text, newline="")
        reader = csv.reader(
            lines, delimiter=separator, skipinitialspace=skip, escapechar=escape, strict=True
        )
        try:
            widths = len(set(map(len, rows := list(reader))) - {0, 1})
            # Uneven rows may be rejoined, and then need their spaces.
            readings.append(((widths, skip != (widths == 1)), rows))
        except csv.Error as error:
            fault = fault or f"line {reader.line_num}: {error}"
    return (min(readings, key=lambda reading: reading[0])[1], "") if readings else ([], fault)


def _is_bare(rows: Rows, even: bool) -> bool:
    """Whether most rows have no cell in quotes, and with `even`, all but a title have one width."""
    rows = list(itertools.dropwhile(lambda row: len(row) == 1, filter(is_filled, rows)))
    wrapped = sum(any(len(c) > 1 and c[0] == c[-1] == '"' for c in row) for row in rows)
    return (not even or len(set(map(len, rows))) == 1) and wrapped <= len(rows) / 2


def _widths(rows: Rows) -> tuple[int, int]:
    """How many columns are in use, and how many cells a row has room for."""
    room = collections.Counter(map(len, rows)).most_common(1)[0][0]
    prose = is_spaced(rows) and sum(c.kind in WORDS for c in columns_of((), rows)[:-1]) == room - 1
    if (prose or any(len(row) == 2 for row in rows)) and any(map(are_tags, edges(rows))):
        return 2, 2
    return collections.Counter(map(_extent, rows)).most_common(1)[0][0], room


def _extent(row: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1].strip()), 0)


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
