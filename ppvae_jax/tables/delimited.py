"""A text file as rows: CSV and its kin, fastText, or a text a line."""

import collections
import csv
import functools
import io
import itertools
import re

from ppvae_jax.data.files import lines_of
from ppvae_jax.errors import UserError
from ppvae_jax.tables import grid
from ppvae_jax.tables.columns import LABEL_HEADINGS, TEXT_HEADINGS, columns_of, words_of
from ppvae_jax.tables.grid import Grid, Rows, folded, is_filled, word_count
from ppvae_jax.tables.layout import TOP, edges, is_spaced
from ppvae_jax.tables.table import Reading, mark_of

_SEPARATORS = "\t;|,@"  # Of two that fit equally, the one that is rarer in prose wins.
_SAMPLE_ROWS, _SAMPLE_CHARACTERS = 1_000, 2**17
_NEARLY_ALL = 0.9
_FEWEST_LINES = 4  # In fewer, any pattern may be chance.

_EXCEL_HINT = re.compile(r"sep=([^\r\n\"])(\r\n|[\r\n])")
_QUOTED_WORDS = re.compile(r'\s*"[^"\r\n]*"( "[^"\r\n]*")+[\r\n]')  # The header of R's write.table.
_FASTTEXT_LINE = re.compile(r"^\s*__label__[^\s,;|]+\s|\s__label__\S+\s*$")
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_MARKDOWN_RULE = re.compile(r"^\|?( *:?-{3,}:? *\|)+( *:?-{3,}:?)? *(\r\n|[\r\n])", re.M)
# A first line such as "# fees" or "[fees]", or any such as "# fees" or "fees:" over a list.
_HEADING = re.compile(r"\A\s*(#+( |intent)|\[[\w :]+\]\r?$)|^(#.*|[\w ]+:)\r?\n\s*[-*+] ", re.M)
# Lines that may be a label and a text, and the flags that would read them so.
_MARK = r"(?P<mark>[^\w\s.,'\u2019\"()\[\]{}/?!-]{1,5}| - )"
_DOUBTS = (
    # 1 text, or DESC:def text
    (r"^(?P<label>[-+]?\d{1,3}|\w+[:_][\w:]+|[a-z]+(?= [A-Z][a-z]))(?P<mark> )\S", ""),
    (r"[.!?](?P<mark> )(?P<label>[\w:-]{1,40})$", " and --label-column 2"),  # text. label
    (r"(?P<mark>,) (?P<label>[\w:-]{1,40})$", ""),  # text, label
    (rf"\S ?{_MARK} ?(?P<label>[-+]?\w+([ :-]\w+){{0,3}})$", ""),  # text~label
    (rf"^(?P<label>[-+]?\w[\w-]{{0,40}}) ?{_MARK} ?\S", ""),  # label: text
)


def read_delimited(text: str, name: str, ending: str, reading: Reading) -> Grid:
    if re.search('["\r\n\0]', reading.separator or ""):
        raise UserError(f"--separator cannot be {reading.separator!r}. Name what is between cells.")
    if hint := _EXCEL_HINT.match(text):
        text = text[hint.end() :]
        reading = reading._replace(separator=reading.separator or hint[1])
    start = text[:_SAMPLE_CHARACTERS]
    tabular = ending in (".csv", ".tsv")
    if not reading.separator and ending != ".tsv" and (rows := _fasttext(text)):
        return Grid(name, [["label", "text"], *rows], headed=True)

    if separator := _separator_of(start, reading, tabular):
        body = _MARKDOWN_RULE.sub("", text, count=1) if separator == "|" else text
        rows = _rows(body, separator, name, reading)
        grid.check_limits(name, columns=max(map(len, rows), default=0))
        return Grid(name, _unguarded(rows), separator=separator)
    lines = lines_of(text)
    if not reading.separator:
        if not tabular and (_HEADING.match(start) or _HEADING.findall(start)[1:]):
            raise UserError(
                f"{name} has headings over lists, and is no table. Save it as .csv, with a "
                "column of labels. If each line is one text, pass --separator none."
            )
        _check_is_prose(lines, name)
    rows = [[line] for line in lines]
    if not tabular and (reading.separator or not (_heads_texts(lines[0]) and lines[1:])):
        return Grid(name, rows, headed=False, separator="")
    # A spreadsheet puts quotes around a text with commas, and a person does not.
    quoted, _ = _quoted(text, ",")
    rows = quoted if quoted and max(map(len, quoted)) <= 1 else rows
    return Grid(name, _unguarded(rows), separator="")


def _fasttext(text: str) -> Rows:
    """No rows, unless most lines begin or end with a label of fastText's."""
    some = [line for line in lines_of(text[:_SAMPLE_CHARACTERS]) if line.strip()]
    if sum("__label__" in x and bool(_FASTTEXT_LINE.search(x)) for x in some) <= len(some) / 2:
        return []
    cell = functools.cache(lambda *labels: grid.cell_of(list(labels)))
    lines = map(_FASTTEXT_LABEL.split, lines_of(text))
    return [[cell(*pieces[1::2]), "".join(pieces[::2]).strip()] for pieces in lines]


def _separator_of(start: str, reading: Reading, tabular: bool) -> str:
    """The given one if the file has it, or the one that gives a header, or a table, or else ""."""
    if (given := mark_of(reading.separator)) is not None:
        rows = _sample(start, given) if given else []
        if not given or _share_cut(rows) > 0.5 or _has_header(rows, reading):
            return given
    samples = {separator: _sample(start, separator) for separator in _SEPARATORS}
    headed = [s for s, rows in samples.items() if _has_header(rows, reading)]
    if fitting := headed or [s for s, rows in samples.items() if _is_table(rows, s, tabular)]:
        return max(fitting, key=lambda separator: _evenness(samples[separator]))
    numbered = reading.label_column in ("1", "2") or reading.text_column == "2"
    repeats = numbered and any(c.repeats for c in edges(_cut_once(start, reading)))
    return " " if repeats or _QUOTED_WORDS.match(start) else ""


def _sample(start: str, separator: str) -> Rows:
    """The first rows that are not empty. Quotes are quoting, unless the rows are evener without."""
    readings: list = [(line.split(separator) for line in lines_of(start))]
    if len(separator) == 1 and '"' in start:
        readings.insert(0, csv.reader(io.StringIO(start, newline=""), delimiter=separator))
    firsts = (list(itertools.islice(filter(is_filled, rows), _SAMPLE_ROWS)) for rows in readings)
    return max(firsts, key=_evenness)


def _has_header(rows: Rows, reading: Reading) -> bool:
    """Whether one of the first rows heads texts and labels, or heads texts in an even table."""
    named = {each for each in reading.columns() if not each.isdecimal()}
    for i, row in enumerate(rows[:TOP]):
        cells = set(folded(row))
        texts, labels = (TEXT_HEADINGS | named) & cells, (LABEL_HEADINGS | named) & cells
        even = len(row) > 1 and sum(len(each) == len(row) for each in rows) > len(rows) / 2
        tidy = not is_spaced([row]) or (i == 0 and max(map(word_count, row)) <= 2)
        if texts and ((labels and len(texts | labels) > 1) or (even and tidy)):
            return True
    return False


def _is_table(rows: Rows, separator: str, tabular: bool) -> bool:
    """Nearly every line must be cut, or most if the file is `tabular` by its ending."""
    if _share_cut(rows) <= 0.5 or (_share_cut(rows[1:]) < _NEARLY_ALL and not tabular):
        return False
    first, last = edges(rows)
    if separator == "@":
        addresses = any(re.search(r"\w\.\w", cell) for cell in last.cells)
        mentions = sum(row[0].endswith(" ") for row in rows) >= len(rows) / 2
        return last.is_tags and not addresses and not mentions
    columns = columns_of(rows) if _evenness(rows) > 0.5 else []
    full = [column for column in columns if len(column.cells) > len(rows) / 2]
    if separator == "\t":
        return bool(tabular and columns) or len(full) > 1 or first.is_tags or last.is_tags

    # A short first line is a table's title, or heads one column of sentences with commas.
    titled = len(rows[0]) == 1 and word_count(rows[0][0]) <= 2
    if is_spaced(rows):  # That is punctuation, unless it sets off labels or numbers.
        if titled or (separator == "," and not tabular):
            return False
        greets = sum(row[0][:1].isupper() and row[-1].strip()[:1].islower() for row in rows)
        before = first.is_tags and first.repeats and greets <= len(rows) / 2  # And not "Hello, ".
        after = any(c.place and c.is_tags and (tabular or c.repeats) for c in (last, *columns))
        return before or after or (tabular and any(c.kind in ("number", "code") for c in columns))
    if titled and (_heads_texts(rows[0][0]) or (first.is_prose and last.is_prose)):
        return last.is_tags and last.repeats
    # Hasty typing and Chinese have no space after a comma either, so sentences alone are no table.
    short = len(full) > 1 and any(column.kind != "sentence" for column in full)
    even = len(rows) >= _FEWEST_LINES and _evenness(rows) >= _NEARLY_ALL
    return bool(tabular and columns) or (short and even) or first.is_tags or last.is_tags


def _check_is_prose(lines: list[str], name: str) -> None:
    """Asks for the separator where nearly all lines begin or end with one of a few labels."""
    some = [line.strip() for line in lines[:: 1 + len(lines) // _SAMPLE_ROWS] if line.strip()]
    some = [line if len(line) < 200 else line[:100] + line[-100:] for line in some]
    if len(some) < _FEWEST_LINES:
        return
    for pattern, flags in _DOUBTS:
        found = [match for line in some if (match := re.search(pattern, line))]
        for mark, count in collections.Counter(m["mark"] for m in found).most_common(1):
            labels = {match["label"] for match in found}
            if count >= _NEARLY_ALL * len(some) and 1 < len(labels) <= count / 2:
                raise UserError(
                    f"The lines of {name} seem to have labels, such as {found[0]['label']!r}. "
                    f"If so, pass --separator {'space' if mark == ' ' else repr(mark)}{flags}. "
                    "If each line is one text, pass --separator none."
                )


def _rows(text: str, separator: str, name: str, reading: Reading) -> Rows:
    """Quotes are quoting where they are well formed, and otherwise a part of the texts."""
    if separator == " " and not _QUOTED_WORDS.match(text):
        return _cut_once(text, reading)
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


def _cut_once(text: str, reading: Reading) -> Rows:
    """At each line's first space, or at the last if the user says that the label comes second."""
    last = reading.label_column == "2" or reading.text_column == "1"
    return [line.rsplit(maxsplit=1) if last else line.split(maxsplit=1) for line in lines_of(text)]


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
            rows = list(reader)
            widths = len(set(map(len, rows)) - {0, 1})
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


def _unguarded(rows: Rows) -> Rows:
    """Drops, in place, the apostrophes that we write before what looks like a formula."""
    for row in rows:
        for place, cell in enumerate(row):
            if cell[:1] == "'" and grid.FORMULA.match(cell, 1):
                row[place] = cell[1:]
    return rows


def _heads_texts(line: str) -> bool:
    """Whether it is one such as `text` or `review_text`."""
    return line.strip().isidentifier() and not TEXT_HEADINGS.isdisjoint(words_of(line))


def _share_cut(rows: Rows) -> float:
    return sum(len(row) > 1 for row in rows) / max(len(rows), 1)


def _evenness(rows: Rows) -> float:
    """The share of rows that have the commonest number of cells above one."""
    counts = collections.Counter(len(row) for row in rows if len(row) > 1)
    return max(counts.values(), default=0) / max(len(rows), 1)
