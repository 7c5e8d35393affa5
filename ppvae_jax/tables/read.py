"""The ways in: one file from Python, or several under one command's flags."""

import numbers
import os
from collections.abc import Sequence

from ppvae_jax.errors import UserError
from ppvae_jax.tables.extract import extract
from ppvae_jax.tables.formats import read_grid
from ppvae_jax.tables.reading import Reading
from ppvae_jax.tables.source import read_source
from ppvae_jax.tables.table import Table


def read_table(
    path: str | os.PathLike[str],
    text_column: str | int | None = None,
    label_column: str | int | None = None,
    *,
    labels: bool = True,
    encoding: str | None = None,
    separator: str | None = None,
    sheet: str | int | None = None,
    split: str | None = None,
) -> Table:
    """Reads the texts of a file, and their labels. docs/files.md has the formats and the rules.

    Args:
        path: the file, or "-" for standard input.
        text_column: its heading, or its number from 1.
        label_column: the same, or several 0/1 columns with commas between their names.
        labels: whether to look for labels.
        encoding: such as "cp1250", in place of the one that is detected.
        separator: what stands between two cells, or "tab", "space" or "none".
        sheet: of a workbook: its name, or its number from 1.
        split: such as "train", or several with commas between them.

    Raises:
        UserError: if the file cannot be read, can be read in two ways, or does not fit an argument.

    Example:
        >>> table = read_table("tickets.csv", label_column="team")
        >>> table.texts[0], table.labels[0]
        ('I was charged twice', 'refund')
    """
    if not isinstance(path, str | os.PathLike):
        raise _wrong("path", path, "a file's path")
    if not isinstance(labels, bool):
        raise _wrong("labels", labels, "True or False. Name their column with label_column")
    reading = reading_of(text_column, label_column)._replace(
        encoding=_name("encoding", encoding),
        separator=_name("separator", separator),
        sheet=_name_or_number("sheet", sheet),
        split=_name("split", split),
    )
    return read_tables([os.fsdecode(path)], reading, labels)[0]


def reading_of(text_column: object = None, label_column: object = None) -> Reading:
    return Reading(
        _name_or_number("text_column", text_column), _name_or_number("label_column", label_column)
    )


def read_tables(paths: Sequence[str], reading: Reading, labels: bool = True) -> list[Table]:
    """A flag holds for each file in which it has a meaning, and is refused if there is none."""
    tables, forms, unused = [], [], reading.given()
    for path in paths:
        source = read_source(path)
        grid = read_grid(source, reading)
        table, spare = extract(grid, source.name, reading, labels)
        tables.append(table)
        forms.append(f"{source.name} is read as {grid.form}")
        unused &= spare
    if unused:
        fix = ", or name what divides its lines with --separator" * ("label_column" in unused)
        raise UserError(
            f"{' and '.join(forms)}, in which {reading.spelled(unused)} finds nothing. "
            f"Leave that out{fix}."
        )
    return tables


def read_beside(table: Table, path: str, reading: Reading) -> Table:
    """More texts for a table. Only where the file is unclear alone is it read as the table was."""
    source = read_source(path)

    def read(flags: Reading) -> Table:
        return extract(read_grid(source, flags), source.name, flags, labelled=False)[0]

    try:
        return read(Reading(encoding=reading.encoding))
    except UserError:
        return read(reading._replace(text_column=table.text_column, label_column=None))


def _name(argument: str, value: object) -> str | None:
    if value is None or (isinstance(value, str) and value):
        return value
    raise _wrong(argument, value, "a string that is not empty")


def _name_or_number(argument: str, value: object) -> str | None:
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return str(value)
    if value is None or isinstance(value, str):
        return value or None
    raise _wrong(argument, value, "a name, or a number from 1")


def _wrong(argument: str, value: object, expected: str) -> UserError:
    shown = repr(value) if isinstance(value, str | None) else f"of type {type(value).__name__}"
    return UserError(f"{argument} is {shown}, but must be {expected}.")
