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
from ppvae_jax.tables import separators
from ppvae_jax.tables.cells import WORDS
from ppvae_jax.tables.columns import LABEL_HEADINGS, Column, columns_of, sample_of
from ppvae_jax.tables.grid import Grid, Rows, cell_of, check_limits, folded, is_filled
from ppvae_jax.tables.header import is_text_heading
from ppvae_jax.tables.reading import Reading
from ppvae_jax.tables.separators import are_tags, edges, is_spaced

_EXCEL_HINT = re.compile(r"sep=([^\r\n\"])(\r\n|[\r\n])")
_FASTTEXT_LINE = re.compile(r"^\s*__label__[^\s,;|]+\s|\s__label__\S+\s*$")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_MARKDOWN_RULE = re.compile(r"^\|?( *:?-{3,}:? *\|)+( *:?-{3,}:?)? *(\r\n|[\r\n])", re.M)
# A first line such as "# fees" or "[fees]", or any such as "# fees" or "fees:" over a list.
_HEADING = re.compile(r"\A\s*(#+( |intent)|\[[\w :]+\]\r?$)|^(#.*|[\w ]+:)\r?\n\s*[-*+] ", re.M)
_START = 2**16  # Characters.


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
    if separator := separators.separator_of(text, reading, tabular):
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
        separators.check_is_prose(lines, name)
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
    if separator == " " and not separators.QUOTED_WORDS.match(text):
        return separators.cut_once(lines_of(text), reading)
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
