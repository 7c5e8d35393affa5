"""The ways in for a file of any format: from Python, from a command, or from a browser."""

import collections
import gzip
import io
import os
import pathlib
import re
import sys
import zlib
from collections.abc import Iterable, Sequence
from typing import IO, Any

from ppvae_jax import arguments
from ppvae_jax.data.files import decode, lines_of
from ppvae_jax.errors import UserError, wrong_argument
from ppvae_jax.tables import frames, records
from ppvae_jax.tables.delimited import read_delimited
from ppvae_jax.tables.extract import Extraction, tables_of
from ppvae_jax.tables.grid import Grid, cell_at, check_limits, folded
from ppvae_jax.tables.labels import spellings
from ppvae_jax.tables.table import Reading, Table

_STANDARD_INPUT = "standard input"
_JSON, _YAML = (".json", ".jsonl", ".ndjson"), (".yml", ".yaml")
_FENCE = re.compile(r"\s*```\w*\r?\n")  # Around what was copied from a chat or a README.
_MARKUP = re.compile(r"\s*(<\?xml|<!doctype html|<html|<table|@relation |## intent:|\{\\rtf)", re.I)
_RASA = re.compile(r"^nlu: *\r?\n\s*[-#]", re.M)
_ENCODING_FIX = "Or name its encoding with --encoding."
_CHUNK_BYTES = 2**20
_HEADING_WORDS = 3  # A first row with more in a cell is a description, and no header.
_SHOWN_ROWS, _SHOWN_CHARACTERS = 5, 200


def read_table(
    path: Any,
    text_column: str | int | None = None,
    label_column: str | int | None = None,
    *,
    labels: bool = True,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    split: str | None = None,
    label_separator: str | None = None,
    missing: str | None = None,
) -> Table:
    """Reads the texts of a file, and their labels. docs/files.md has the formats and the rules.

    Args:
        path: the file, or "-" for standard input. A DataFrame or a `Dataset` is read likewise.
        text_column: its heading, a path such as "data.text", or its number from 1.
        label_column: the same, or several 0/1 columns with commas between their names, or "none".
        labels: whether to look for labels.
        encoding: such as "cp1250", in place of the one that is detected.
        separator: what stands between two cells, or "tab", "space" or "none".
        sheet: of a workbook: its name, or its number from 1.
        split: such as "train", or several with commas between them.
        label_separator: what stands between two labels in a cell, or "none".
        missing: what stands for no label, such as "NA,unknown", or "none".

    Raises:
        UserError: if the file cannot be read, can be read in two ways, or does not fit an argument.

    Example:
        >>> table = read_table("tickets.csv", label_column="team")
        >>> table.texts[0], table.labels[0]
        ('I was charged twice', 'refund')
    """
    reading = Reading.of(
        text_column=text_column,
        label_column=label_column,
        encoding=encoding,
        separator=separator,
        sheet=sheet,
        split=split,
        label_separator=label_separator,
        missing=missing,
    )
    if not isinstance(labels, bool):
        raise wrong_argument("labels", labels, "True or False. Name their column with label_column")
    if arguments.is_frame(path):
        return tables_of([frames.grid_of("the table", path)], reading, labels)[0]
    return read_tables([arguments.path("path", path)], reading, labels)[0]


def read_tables(paths: Sequence[str], reading: Reading, labels: bool = True) -> list[Table]:
    grids = (_grid_of(path, _content_of(path), reading) for path in paths)
    return tables_of(grids, reading, labels)


def read_beside(table: Table, path: str, reading: Reading) -> Table:
    """More texts for a table. Only where the file is unclear alone is it read as the table was."""
    content, flags = _content_of(path), Reading(encoding=reading.encoding)
    try:
        return Extraction(_grid_of(path, content, flags), flags).table(labelled=False)
    except UserError:
        flags = reading._replace(text_column=table.text_column, label_column=None)
        return Extraction(_grid_of(path, content, flags), flags).table(labelled=False)


def read_all_lines(path: str, reading: Reading) -> list[str]:
    """Of a text file, or for "-" of standard input. Blank ones are kept, and none is cut."""
    name = _name_of(path)
    if _unpacked_name(name).suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet", *_JSON, *_YAML):
        raise UserError(f"{name} is a table. Save its texts as a .txt file, one a line.")
    obeyed = {"encoding", "separator"} if reading.separator == "none" else {"encoding"}
    if unused := reading.given() - obeyed:
        raise UserError(f"{name} is read a line at a time. Leave out {reading.spelled(unused)}.")
    text, _ = decode(_unpacked(_content_of(path), name), name, reading.encoding, _ENCODING_FIX)
    return lines_of(text) if text else []


def read_columns(path: pathlib.Path, names: Sequence[str]) -> list[list[str]]:
    """The cells under two or more headings, stripped, of each row that has any."""
    try:
        rows = iter(_grid_of(str(path), _content_of(str(path)), Reading(names[0], names[1])).rows)
    except UserError as error:  # Its callers have no flags, so the advice to pass one goes.
        sentences = re.split(r"(?<=\.) ", str(error))
        raise UserError(" ".join(each for each in sentences if " --" not in each)) from error
    for headings in map(folded, rows):
        if set(names) <= set(headings):
            below = ([cell_at(row, headings.index(x)).strip() for x in names] for row in rows)
            return list(filter(any, below))
    raise UserError(f"{path} has no row with the headings {', '.join(names)}.")


def read_descriptions(path: str, labels: Iterable[str], encoding: str | None) -> dict[str, str]:
    """Each row holds one of the `labels` and its description, in either order. A header may not."""
    grid = _grid_of(path, _content_of(path), Reading(encoding=encoding))
    known = {label.casefold(): label for label in labels}
    rows = [cells for row in grid.rows if (cells := [c.strip() for c in row if c.strip()])]
    if len(rows) == 2 and all(cell.casefold() in known for cell in rows[0]):  # A label a column.
        rows = list(map(list, zip(*rows, strict=False)))
    described = {}
    for number, row in enumerate(rows):
        label, *rest = row if row[0].casefold() in known else reversed(row)
        if len(rest) == 1 and label.casefold() in known:
            described[known[label.casefold()]] = rest[0]
        elif number or len(rows) == 1 or any(len(cell.split()) > _HEADING_WORDS for cell in row):
            raise UserError(
                f"{grid.name} has the row {row!r:.60}. Each must have two cells: one of the "
                f"table's labels, such as {min(known.values())!r}, and its description."
            )
    return described


def examples_of(tables: Sequence[Table], name: str | None = None) -> dict[str, list[str]]:
    """A condition for each label, and one for each table without labels, named as its file is.

    A label may come in several tables. A file's name may not be another's, nor a label, since the
    two would merge by accident. With `name`, all the texts are one condition.
    """
    if name:
        return {name: [text for table in tables for text in table.texts]}
    groups = []
    for table in tables:
        if table.name == _STANDARD_INPUT and not table.by_label():
            raise UserError("Standard input has no labels. Name its condition with --name.")
        own = table.by_label() or {_unpacked_name(table.name).stem: table.texts}
        groups += [(table, label, texts) for label, texts in own.items()]
    examples: dict[str, list[str]] = collections.defaultdict(list)
    first: dict[str, Table] = {}
    spelling = spellings(label for _, label, _ in groups)
    for table, as_given, texts in groups:
        label = spelling[as_given]
        other = first.setdefault(label, table)
        if other is not table and not (any(table.labels or ()) and any(other.labels or ())):
            raise UserError(
                f"{other.name} and {table.name} would both be the condition {label!r}. Rename one, "
                "or plug each with a --name of its own. To join them, pass one --name for both."
            )
        examples[label] += texts
    return dict(examples)


class Upload:
    """A file that a browser has sent, for one of these two calls.

    `name` is never opened. With a `label`, all its texts are examples of that one.
    """

    def __init__(self, name: str, content: bytes, reading: Reading, label: str | None):
        self._reading, self._label = reading, label
        self._grid = _grid_of(pathlib.PureWindowsPath(name).name, content, reading)

    def examples(self) -> dict[str, list[str]]:
        table = Extraction(self._grid, self._reading).table(not self._label)
        return examples_of([table], self._label)

    def preview(self) -> dict[str, Any]:
        """Its `sheets` and `columns`, and the `table` that it is read as, or else the `problem`."""
        choices: dict[str, Any] = {"sheets": self._grid.sheets, "columns": []}
        try:
            found = Extraction(self._grid, self._reading)
            choices["columns"] = [column.name for column in found.columns]
            table = found.table(not self._label)
            examples = examples_of([table], self._label)
        except UserError as error:
            return choices | {"problem": str(error)}
        labels = table.labels or []
        if not any(labels):  # Then all its texts are of one condition.
            labels = list(examples) * _SHOWN_ROWS
        texts = [text[:_SHOWN_CHARACTERS] for text in table.texts[:_SHOWN_ROWS]]
        read = {
            "summary": str(table),
            "sheet": table.sheet,
            "text_column": table.text_column,
            "label_column": table.label_column,
            "labels": {label: len(own) for label, own in examples.items()},
            "first_rows": list(zip(texts, labels, strict=False)),
        }
        return choices | {"table": read}


def _grid_of(path: str, content: bytes, reading: Reading) -> Grid:
    """The first bytes, the ending and the first lines tell the format."""
    name = _name_of(path)
    content, ending = _unpacked(content, name), _unpacked_name(name).suffix.lower()
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{name} is an old or locked workbook. Save it as .xlsx or .csv.")
    if content.startswith(b"PK\3\4"):
        from ppvae_jax.tables import workbook  # Slow to import, as `arrow` is.

        grid = workbook.read_workbook(content, name, reading.sheet)
    elif content.startswith(b"PAR1") and (ending == ".parquet" or content.endswith(b"PAR1")):
        from ppvae_jax.tables import arrow

        grid = arrow.read_parquet(content, name)
    else:
        text, encoding = decode(content, name, reading.encoding, _ENCODING_FIX)
        try:
            grid = _grid_of_text(text, name, ending, reading)
        except RecursionError as error:
            raise UserError(f"{name} is nested too deep to read.") from error
        grid.encoding = encoding
    grid.path = path if path == "-" else os.path.abspath(os.path.expanduser(path))
    return grid


def _grid_of_text(text: str, name: str, ending: str, reading: Reading) -> Grid:
    if fence := _FENCE.match(text):
        text = text[fence.end() :].rstrip().removesuffix("```")
    by_looks = reading.separator is None and ending not in (*_JSON, *_YAML)
    if by_looks and _MARKUP.match(text):
        raise UserError(
            f"{name} is markup, and no table. Save it as .csv, or if each line is one text, "
            "pass --separator none."
        )
    if ending in _YAML or (by_looks and _RASA.search(text[:1_000])):
        return records.read_rasa(text, name)
    if ending in _JSON or (by_looks and records.looks_like_json(text, whole=ending == ".txt")):
        return records.read_json(text, name, reading.columns())
    return read_delimited(text, name, ending, reading)


def _content_of(path: str) -> bytes:
    if path == "-" and (sys.stdin is None or sys.stdin.closed):
        raise UserError("Cannot read standard input: it is closed. Name a file.")
    try:
        if path == "-":
            return _drain(sys.stdin.buffer, _STANDARD_INPUT)
        with open(os.path.expanduser(path), "rb") as file:
            check_limits(path, os.fstat(file.fileno()).st_size)
            return _drain(file, path)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise UserError(f"Cannot read {_name_of(path)}: {cause}.") from error


def _name_of(path: str) -> str:
    return _STANDARD_INPUT if path == "-" else path


def _unpacked_name(name: str) -> pathlib.PurePath:
    """reviews.csv for reviews.csv.gz."""
    return pathlib.PurePath(name[:-3] if name.lower().endswith(".gz") else name)


def _unpacked(content: bytes, name: str) -> bytes:
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        return _drain(gzip.GzipFile(fileobj=io.BytesIO(content)), name)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{name} is a damaged gzip file. Pack it again.") from error


def _drain(stream: IO[bytes] | gzip.GzipFile, name: str) -> bytes:
    """In chunks, since one read of the limit would reserve that much memory."""
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        content.write(chunk)
        check_limits(name, content.tell())
    return content.getvalue()
