"""The ways in: one table from Python, or several files under one command's flags."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from ppvae_jax import arguments
from ppvae_jax.data.files import lines_of
from ppvae_jax.errors import UserError, wrong_argument
from ppvae_jax.tables import formats, frames
from ppvae_jax.tables.extract import Extraction
from ppvae_jax.tables.reading import Reading
from ppvae_jax.tables.table import Table

_HEADING_WORDS = 3  # A first row with more in a cell is a description, and no header.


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
    flags = text_column, label_column, encoding, separator, sheet, split, label_separator, missing
    reading = Reading.of(**dict(zip(Reading._fields, flags, strict=True)))
    if not isinstance(labels, bool):
        raise wrong_argument("labels", labels, "True or False. Name their column with label_column")
    if arguments.is_frame(path):
        return frames.read_frame("the table", path, reading, labels)
    return read_tables([arguments.path("path", path)], reading, labels)[0]


def read_tables(paths: Sequence[str], reading: Reading, labels: bool = True) -> list[Table]:
    """A flag holds for each file in which it has a meaning, and is refused if there is none."""
    tables, forms, unused = [], [], reading.given()
    for path in paths:
        name, content = formats.read_source(path)
        found = Extraction(grid := formats.read_grid(name, content, reading), name, reading)
        place = path if path == "-" else os.path.abspath(os.path.expanduser(path))
        tables.append(found.table(labels, place))
        forms.append(f"{name} is read as {grid.form}")
        unused &= found.unused
    if unused:
        fix = ", or name what divides its lines with --separator" * ("label_column" in unused)
        raise UserError(
            f"{' and '.join(forms)}, in which {reading.spelled(unused)} finds nothing. "
            f"Leave that out{fix}."
        )
    return tables


def read_beside(table: Table, path: str, reading: Reading) -> Table:
    """More texts for a table. Only where the file is unclear alone is it read as the table was."""
    name, content = formats.read_source(path)

    def read(flags: Reading) -> Table:
        return Extraction(formats.read_grid(name, content, flags), name, flags).table(False)

    try:
        return read(Reading(encoding=reading.encoding))
    except UserError:
        return read(reading._replace(text_column=table.text_column, label_column=None))


def read_all_lines(path: str, reading: Reading) -> list[str]:
    """Of a text file, or for "-" of standard input. Blank ones are kept, and none is cut."""
    name, content = formats.read_source(path)
    if formats.unpacked_name(name).suffix.lower() in formats.TABLES:
        raise UserError(f"{name} is a table. Save its texts as a .txt file, one a line.")
    obeyed = {"encoding", "separator"} if reading.separator == "none" else {"encoding"}
    if unused := reading.given() - obeyed:
        raise UserError(f"{name} is read a line at a time. Leave out {reading.spelled(unused)}.")
    text, _ = formats.read_text(name, content, reading)
    return lines_of(text) if text else []


def read_descriptions(path: str, labels: Iterable[str], encoding: str | None) -> dict[str, str]:
    """Each row holds one of the `labels` and its description, in either order. A header may not."""
    (name, content), known = formats.read_source(path), {x.casefold(): x for x in labels}
    grid = formats.read_grid(name, content, Reading(encoding=encoding))
    rows = [cells for row in grid.rows if (cells := [c.strip() for c in row if c.strip()])]
    if len(rows) == 2 and all(cell.casefold() in known for cell in rows[0]):  # A label a column.
        rows = list(map(list, zip(*rows, strict=False)))
    described = {}
    for number, row in enumerate(rows):
        named = [cell for cell in row if cell.casefold() in known]
        if len(row) == 2 and named:
            described[known[named[0].casefold()]] = row[row[0] == named[0]]
        elif number or len(rows) == 1 or any(len(cell.split()) > _HEADING_WORDS for cell in row):
            raise UserError(
                f"{name} has the row {row!r:.60}. Each must have two cells: one of the table's "
                f"labels, such as {min(known.values())!r}, and its description."
            )
    return described
