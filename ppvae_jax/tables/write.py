"""Rows as a file of each format. In all of them a text stays a text, and is never a formula."""

import codecs
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, BinaryIO

from ppvae_jax.data import sheets
from ppvae_jax.errors import UserError

Row = Sequence[Any]  # Of texts, numbers, truth values, lists, and None for an empty cell.
_SHEET_ROWS, _CELL_CHARACTERS = 2**20 - 1, 2**15 - 1  # Excel's limits, below the header.
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_WIDTHS = 12, 90  # Of a sheet's columns, in characters.


def as_bytes(ending: str, columns: Sequence[str], rows: Iterable[Row]) -> bytes:
    """The content of a file with one of the endings in `WRITERS`."""
    WRITERS[ending](file := io.BytesIO(), columns, rows)
    return file.getvalue()


def check_rows(ending: str, count: int) -> None:
    if ending == ".xlsx" and count > _SHEET_ROWS:
        raise UserError(f"A sheet holds {_SHEET_ROWS:,} rows. Name a .csv or .parquet file.")


def flat(value: Any) -> str | float | None:
    """For a format whose cells hold no lists."""
    if isinstance(value, str | int | float | None):
        return value
    return _json(value) if isinstance(value, list | dict) else str(value)


def _csv(file: BinaryIO, columns: Sequence[str], rows: Iterable[Row], separator: str = ",") -> None:
    cells = (list(map(flat, row)) for row in itertools.chain([columns], rows))
    sheets.write_csv(codecs.getwriter("utf-8")(file), cells, separator)


def _tsv(file: BinaryIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    _csv(file, columns, rows, "\t")


def _jsonl(file: BinaryIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    file.writelines(f"{_json(dict(zip(columns, row, strict=True)))}\n".encode() for row in rows)


def _xlsx(file: BinaryIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    import openpyxl  # Slow to import.

    cells = [list(map(_in_sheet, row)) for row in itertools.chain([columns], rows)]
    check_rows(".xlsx", len(cells) - 1)
    sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet("rows")
    sheet.freeze_panes = "A2"
    for number, column in enumerate(zip(*cells[:100], strict=True), 1):
        width = min(max(_WIDTHS[0], *(len(str(cell)) for cell in column)), _WIDTHS[1])
        sheet.column_dimensions[openpyxl.utils.get_column_letter(number)].width = width

    def typed(value: Any) -> Any:
        cell = openpyxl.cell.WriteOnlyCell(sheet, value)
        if isinstance(value, str):  # It would take "=1+1" for a formula, and "#N/A" for an error.
            cell.data_type = "s"
        return cell

    for row in cells:
        sheet.append(list(map(typed, row)))
    book.save(file)


def _in_sheet(value: Any) -> str | float | None:
    if not isinstance(value := flat(value), str):
        return value
    if len(value := _NOT_XML.sub(lambda m: f"_x{ord(m[0]):04X}_", value)) > _CELL_CHARACTERS:
        raise UserError(f"A sheet's cell holds {_CELL_CHARACTERS:,} characters. Name a .csv file.")
    return value


def _parquet(file: BinaryIO, columns: Sequence[str], rows: Iterable[Row]) -> None:
    import pyarrow
    import pyarrow.parquet  # Slow to import.

    def array(values: Row) -> Any:
        try:
            return pyarrow.array(values)
        except (pyarrow.ArrowException, OverflowError):  # A sheet's column can mix types.
            return pyarrow.array([None if v is None else str(flat(v)) for v in values])

    arrays = [array(column[1:]) for column in zip(columns, *rows, strict=True)]
    pyarrow.parquet.write_table(pyarrow.table(arrays, names=list(columns)), file)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


# By the file's ending. The last two hold all the rows in memory.
WRITERS: dict[str, Callable[[BinaryIO, Sequence[str], Iterable[Row]], None]] = {
    ".csv": _csv,
    ".tsv": _tsv,
    ".jsonl": _jsonl,
    ".xlsx": _xlsx,
    ".parquet": _parquet,
}
