"""One sheet of an .xlsx workbook, to rows and back. A cell keeps its format on the way."""

import copy
import datetime
import decimal
import io
import math
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape

from ppvae_jax.errors import UserError
from ppvae_jax.tables import grid
from ppvae_jax.tables.grid import UNCALCULATED, Grid, Rows, Typed, cell_of, source_of, value_of

_CELL_CHARACTERS, _LARGEST_EXACT = 2**15 - 1, 10**15  # Excel's limits.
_AREA = re.compile(
    rb"""<(?:\w+:)?(?:mergeCell|hyperlink|comment)\s[^>]*?\bref=["']([\w$]+:[\w$]+)"""
)
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_CURRENCY = re.compile(r"\[\$([^\]-]+)|(?<!\[)([$¢-¥\u20a0-\u20c0])")
_STYLES = "font", "fill", "border", "alignment", "number_format"
_WIDTHS = 12, 90  # Of a sheet's columns, in characters.


def read_workbook(content: bytes, name: str, wanted: str | None) -> Grid:
    """The sheet with this name or number, or else the visible one with the most rows."""
    try:
        _check_size(zipfile.ZipFile(io.BytesIO(content)), name)
        with warnings.catch_warnings(action="ignore"):  # Of styles and such that it cannot keep.
            # One reading has the stored values. The other has the formulas and the layout.
            values = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            book = openpyxl.load_workbook(io.BytesIO(content))
            sheets = [_named(book.worksheets, wanted, name)] if wanted else book.worksheets
            rows = {
                sheet: grid.limited(_rows(values[sheet.title], sheet), name) for sheet in sheets
            }
        sizes = {sheet: sum(map(grid.is_filled, rows[sheet])) for sheet in sheets}
        best = max(sheets, key=lambda sheet: sizes[sheet] if sheet.sheet_state == "visible" else 0)
    except UserError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise many kinds.
        raise UserError(f"{name} is no .xlsx workbook, or is damaged. Save it as .csv.") from error
    found = Grid(name, rows[best], sheet=best.title, sheets=tuple(book.sheetnames))
    found.skipped["on other sheets"] = sum(sizes.values()) - sizes[best]
    warn = found.warnings.append
    if others := ", ".join(each.title for each in sheets if each is not best and sizes[each] > 1):
        warn(f"Only the sheet {best.title!r} is read. --sheet also takes: {others}.")
    if hidden := ", ".join(_hidden(best, rows[best])):
        warn(f"Hidden cells are read too, and stay hidden only in an .xlsx: {hidden:.300}.")
    return found


def write_workbook(file: BinaryIO, rows: Sequence[Sequence[Any]]) -> None:
    """The first row is the header."""
    grid.check_sheet(len(rows) - 1)
    stored = [[_stored(value_of(cell)) for cell in row] for row in rows]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("rows")
    sheet.freeze_panes = "A2"
    styled: dict[int, Any] = {}
    for x, column in enumerate(zip(*rows[:100], strict=True), 1):
        layout = sheet.column_dimensions[get_column_letter(x)]
        layout.width = min(max(_WIDTHS[0], *(len(str(cell)) for cell in column)), _WIDTHS[1])
        first = _first_source(column)
        layout.hidden = bool(first) and first.column in _hidden_columns(first.parent)

    def written(cell: Any, value: Any, y: int, x: int) -> Any:
        new = WriteOnlyCell(sheet)
        if source := source_of(cell):
            if source.style_id not in styled:  # Once for each style, since it is slow.
                for part in _STYLES:
                    setattr(new, part, copy.copy(getattr(source, part)))
            new = copy.copy(styled.setdefault(source.style_id, new))
            new.hyperlink, new.comment = copy.copy(source.hyperlink), source.comment
            # A formula that has moved, or needs another sheet, would mean something else.
            unmoved = (y, x) == (source.row, source.column)
            if (cell == UNCALCULATED and unmoved and "!" not in value) or (value and not cell):
                new.value = value  # That formula, or an error.
                return new
        new.value = repr(value) if type(value) is float else value
        if isinstance(new.value, str):  # It would take "=1+1" for a formula, and round a float.
            new.data_type = "s" if isinstance(value, str) else "n"
        return new

    for y, (row, values) in enumerate(zip(rows, stored, strict=True), 1):
        if (first := _first_source(row)) and first.parent.row_dimensions[first.row].hidden:
            sheet.row_dimensions[y].hidden = True
        sheet.append([written(cell, values[x], y, x + 1) for x, cell in enumerate(row)])
    book.save(file)


def _check_size(archive: zipfile.ZipFile, name: str) -> None:
    """openpyxl makes an object for each cell of an area, such as a merged one."""
    grid.check_limits(name, sum(part.file_size for part in archive.infolist()))
    areas = (
        area.decode() for part in archive.infolist() for area in _AREA.findall(archive.read(part))
    )
    cells = sum((x2 - x1 + 1) * (y2 - y1 + 1) for x1, y1, x2, y2 in map(range_boundaries, areas))
    if cells > 2 * grid.SHEET_ROWS:
        raise UserError(f"{name} has over {2 * grid.SHEET_ROWS:,} merged cells. Save it as .csv.")


def _named(sheets: list[Any], wanted: str, name: str) -> Any:
    found = [each for each in sheets if each.title.strip().casefold() == wanted.strip().casefold()]
    found = found or [each for number, each in enumerate(sheets, 1) if str(number) == wanted]
    if not found:
        titles = ", ".join(sheet.title for sheet in sheets)
        raise UserError(f"{name} has no sheet {wanted!r}. --sheet takes: {titles}.")
    return found[0]


def _rows(values: Any, sheet: Any) -> Iterator[list[str]]:
    """A merged cell counts for each of its rows, in its first column."""
    if sheet.max_row > grid.SHEET_ROWS:
        raise ValueError("No sheet has so many rows.")
    merged: dict[int, tuple[Any, int]] = {}  # By column, the latest such cell and its last row.
    values.reset_dimensions()  # Some programs state them wrongly.
    ends = {(area.min_row, area.min_col): area.max_row for area in sheet.merged_cells.ranges}
    for y, row in enumerate(values.iter_rows(), 1):
        stored = {x: cell for x, cell in enumerate(row, 1) if cell is not EMPTY_CELL}
        merged |= {x: (cell, ends[y, x]) for x, cell in stored.items() if (y, x) in ends}
        if any(cell.value is not None for cell in stored.values()):
            stored |= {x: cell for x, (cell, end) in merged.items() if y <= end}
        cells = {x: _cell(cell, sheet.cell(y, x)) for x, cell in stored.items()}
        last = max((x for x, cell in cells.items() if cell.value is not None), default=0)
        yield [cells.get(x, "") for x in range(1, last + 1)]


def _cell(stored: Any, source: Any) -> Typed:
    """Its text means what the sheet shows, and is not rounded."""
    value, form = stored.value, re.sub(r"[_*].", "", stored.number_format or "")
    if value is None and source.data_type == "f" and stored.data_type != "str":
        return Typed(UNCALCULATED, getattr(source.value, "text", source.value), source)
    if isinstance(value, str) and "_x" in value:
        value = cell_of(unescape(value).replace("\0", ""))
    text = "" if stored.data_type == "e" else cell_of(value)
    if isinstance(value, datetime.datetime) and not re.search("[hH]", form):
        text = text.removesuffix(" 00:00:00")
    elif isinstance(value, datetime.timedelta) and value.days > 0:
        hours, rest = str(value % datetime.timedelta(days=1)).split(":", 1)
        text = f"{24 * value.days + int(hours)}:{rest}"
    elif type(value) in (int, float) and "%" in re.sub(r'".*?"|\\.', "", form):
        text = f"{decimal.Decimal(text).scaleb(2):f}%"
    elif type(value) in (int, float) and (currency := _CURRENCY.search(form)):
        text = f"{currency[1] or currency[2]}{text}"
    elif type(value) is int and re.fullmatch("0+", form):
        text = text.zfill(len(form))
    return Typed(text, value, source)


def _hidden(sheet: Any, rows: Rows) -> Iterator[str]:
    for x in sorted(_hidden_columns(sheet)):
        if top := next((row[x - 1] for row in rows if x <= len(row) and row[x - 1]), ""):
            yield f"column {get_column_letter(x)} ({top!r:.40})"
    yield from (f"row {y}" for y, layout in sheet.row_dimensions.items() if layout.hidden)


def _hidden_columns(sheet: Any) -> set[int]:
    groups = (each for each in sheet.column_dimensions.values() if each.hidden and each.min)
    return {x for each in groups for x in range(each.min, min(each.max or each.min, 2**14) + 1)}


def _first_source(cells: Sequence[Any]) -> Any:
    return next(filter(None, map(source_of, cells)), None)


def _stored(value: Any) -> Any:
    """What a sheet would round, or has no type for, is stored as a text."""
    if isinstance(value, decimal.Decimal) and value == decimal.Decimal(repr(float(value))):
        value = float(value)
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        fits = not getattr(value, "tzinfo", None) and getattr(value, "year", 1900) >= 1900
    else:
        limit = math.inf if isinstance(value, float) else _LARGEST_EXACT
        fits = isinstance(value, int | float) and abs(value) < limit
    if fits or value is None:
        return value
    text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", cell_of(value))
    if len(text) > _CELL_CHARACTERS:
        raise UserError(f"A sheet's cell holds {_CELL_CHARACTERS:,} characters. Name a .csv file.")
    return text
