"""One sheet of an .xlsx workbook as rows, with what Excel shows in each cell."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from ppvae_jax.errors import UserError
from ppvae_jax.tables.grid import UNCALCULATED, Grid, cell_of, check_shape, is_filled, limited
from ppvae_jax.tables.source import check_size

_MOST_ROWS = 2**20  # Excel's own limit.


def read_workbook(content: bytes, name: str, wanted: str | None) -> Grid:
    """The sheet with this name or number, or else the visible one with the most rows."""
    try:
        parts = zipfile.ZipFile(io.BytesIO(content)).infolist()
        check_size(sum(part.file_size for part in parts), name)
        with warnings.catch_warnings(action="ignore"):  # Of styles and such that it cannot keep.
            book = load_workbook(io.BytesIO(content), read_only=True)
            sheets = [_named(book.worksheets, wanted, name)] if wanted else book.worksheets
            rows = {sheet: limited(_rows(sheet, name), name) for sheet in sheets}
        sizes = {sheet: sum(map(is_filled, rows[sheet])) for sheet in sheets}
        best = max(sheets, key=lambda sheet: sizes[sheet] * (sheet.sheet_state == "visible"))
    except UserError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise many kinds.
        raise UserError(f"{name} is no .xlsx workbook, or is damaged. Save it as .csv.") from error
    others = [sheet.title for sheet in sheets if sheet is not best and sizes[sheet] > 1]
    warning = f"Only the sheet {best.title!r} is read. --sheet also takes: {', '.join(others)}."
    return Grid(
        rows[best],
        "a workbook",
        sheet=best.title,
        obeyed=frozenset({"sheet"}),
        skipped=(("on other sheets", sum(sizes.values()) - sizes[best]),),
        warnings=(warning,) if others else (),
    )


class _Parser(WorkSheetParser):
    """openpyxl's streaming parser. Its public reader shows neither merges nor empty formulas."""

    def parse_cell(self, element: Any) -> dict[str, Any]:
        cell = super().parse_cell(element)
        if cell["data_type"] == "e":
            cell["value"] = None
        elif cell["value"] is None and cell["data_type"] != "str":
            cell["value"] = None if element.find(FORMULA_TAG) is None else UNCALCULATED
        elif isinstance(cell["value"], str) and "_x" in cell["value"]:
            cell["value"] = unescape(cell["value"]).replace("\0", "")
        return cell


def _named(sheets: list[Any], wanted: str, name: str) -> Any:
    found = [
        sheet for sheet in sheets if sheet.title.strip().casefold() == wanted.strip().casefold()
    ]
    found = found or [sheet for number, sheet in enumerate(sheets, 1) if str(number) == wanted]
    if not found:
        titles = ", ".join(sheet.title for sheet in sheets)
        raise UserError(f"{name} has no sheet {wanted!r}. --sheet takes: {titles}.")
    return found[0]


def _rows(sheet: Any, name: str) -> Iterator[list[str]]:
    """A merged cell counts for each of its rows, in its first column."""
    book, cells = sheet.parent, dict[int, dict[int, str]]()
    with sheet._get_source() as source:
        parser = _Parser(source, sheet._shared_strings, True, book.epoch, book._date_formats)
        for number, row in parser.parse():
            if filled := {c["column"]: cell_of(c["value"]) for c in row if c["value"] is not None}:
                cells[number] = filled
    if (last := max(cells, default=0)) > _MOST_ROWS:
        raise ValueError("No sheet has so many rows.")
    merged = 0
    for area in parser.merged_cells.mergeCell if parser.merged_cells else ():
        below = range(area.min_row + 1, min(area.max_row, last) + 1)
        check_shape(0, merged := merged + len(below), name)
        if value := cells.get(area.min_row, {}).get(area.min_col):
            for number in filter(cells.__contains__, below):
                cells[number][area.min_col] = value
    for number in range(1, last + 1):
        filled = cells.pop(number, {})
        yield [filled.get(column, "") for column in range(1, max(filled, default=0) + 1)]
