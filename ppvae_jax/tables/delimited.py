"""A text file as rows: CSV and its kin, fastText, or a text a line."""

import csv
import io
import itertools
import re

from ppvae_jax.data.files import lines_of
from ppvae_jax.errors import UserError
from ppvae_jax.tables import separators
from ppvae_jax.tables.grid import Grid, Rows, cell_of, check_shape, is_filled
from ppvae_jax.tables.reading import Reading

LINES = "a text a line"
_EXCEL_HINT = re.compile(r"sep=([^\r\n\"])(\r\n|[\r\n])")
_FASTTEXT_LINE = re.compile(r"^\s*__label__[^\s,;|]+\s|\s__label__\S+\s*$")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_SAMPLE_CHARACTERS = 2**16


def read_delimited(text: str, name: str, ending: str, reading: Reading) -> Grid:
    """By the separator that the user gave, if the file has it, or else by the one that fits."""
    tabular, given = ending in (".csv", ".tsv"), _given(reading.separator)
    if hint := _EXCEL_HINT.match(text):
        text, given = text[hint.end() :], hint[1] if given is None else given
    if given:
        rows = separators.sample(text, given)
        if separators.share_cut(rows) <= 0.5 and not separators.has_header(rows, reading):
            given = None
    if given is None and ending != ".tsv" and _is_fasttext(text):
        return Grid(_fasttext(text), "fastText", header=True)

    separator = separators.separator_of(text, reading, tabular) if given is None else given
    obeyed = frozenset() if given is None else frozenset({"separator"})
    if separator:
        rows = _rows(text, separator, name, reading)
        check_shape(max(map(len, rows), default=0), 0, name)
        return Grid(rows, "a table", separator=separator, obeyed=obeyed)
    lines = lines_of(text)
    if given is None:
        separators.check_is_prose(lines, name)
    if tabular:
        return Grid(_one_column(text, lines), "one column", obeyed=obeyed)
    return Grid([[line] for line in lines], LINES, header=False, obeyed=obeyed)


def _given(separator: str | None) -> str | None:
    """As it stands in the file. It is empty for "none"."""
    if separator is None:
        return None
    if re.search('["\r\n\0]', separator):
        raise UserError(f"--separator cannot be {separator!r}. Give the mark between two cells.")
    return {**separators.NAMES, "none": ""}.get(separator.lower(), separator)


def _is_fasttext(text: str) -> bool:
    lines = [line for line in lines_of(text[:_SAMPLE_CHARACTERS]) if line.strip()]
    marked = [line for line in lines if "__label__" in line and _FASTTEXT_LINE.search(line)]
    return len(marked) > len(lines) / 2


def _fasttext(text: str) -> Rows:
    rows, cells = [["label", "text"]], dict[tuple[str, ...], str]()
    for line in lines_of(text):
        pieces = _FASTTEXT_LABEL.split(line)
        if (labels := tuple(pieces[1::2])) not in cells:
            cells[labels] = cell_of(list(labels))
        rows.append([cells[labels], "".join(pieces[::2])])
    return rows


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
    try:
        quoted, fault = _quoted(text, separator, name), None
    except UserError as error:
        quoted, fault = [], error
    if fault or (separator not in ",;" and '"' in text):
        # Read as quoting, bare quotes fail, or join several rows.
        bare = [line.split(separator) for line in lines_of(text)]
        if len(bare) > len(quoted) and _is_bare(bare, even=separator in ",;\t|" or not fault):
            return bare
    if fault:
        raise fault
    return quoted


def _quoted(text: str, separator: str, name: str) -> Rows:
    """Where a quote has a space before it, or a backslash as in R, the evenest reading wins."""
    spaced = separator != " " and re.search(rf'[\n{re.escape(separator)}] +"(?!")', text)
    spaces = (False, True) if spaced else (False,)
    escapes = (None, "\\") if '\\"' in text else (None,)
    readings, faults = [], []
    for skip, escape in itertools.product(spaces, escapes):
        lines = io.StringIO(text, newline="")
        reader = csv.reader(
            lines, delimiter=separator, skipinitialspace=skip, escapechar=escape, strict=True
        )
        try:
            rows = list(reader)
        except csv.Error as error:
            faults.append(f"Cannot read line {reader.line_num} of {name}: {error}.")
            continue
        widths = len(set(map(len, rows)) - {0, 1})
        # Uneven rows may be rejoined, and then need their spaces.
        readings.append(((widths, skip != (widths == 1)), rows))
    if not readings:
        raise UserError(f"{faults[0]} Look for a stray quotation mark there or above.")
    return min(readings, key=lambda reading: reading[0])[1]


def _is_bare(rows: Rows, even: bool) -> bool:
    """Whether most rows have no cell in quotes, and with `even`, all but a title have one width."""
    rows = list(itertools.dropwhile(lambda row: len(row) == 1, filter(is_filled, rows)))
    wrapped = sum(any(len(c) > 1 and c[0] == c[-1] == '"' for c in row) for row in rows)
    return (not even or len(set(map(len, rows))) == 1) and wrapped <= len(rows) / 2
