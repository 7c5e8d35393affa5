"""From a grid of cells to a table: its header, its rows, and its texts and labels."""

import collections

from ppvae_jax.errors import UserError
from ppvae_jax.tables import columns, labels, ragged, splits
from ppvae_jax.tables.cells import items_of
from ppvae_jax.tables.columns import Column
from ppvae_jax.tables.grid import UNCALCULATED, Grid, Rows, is_filled, limited
from ppvae_jax.tables.header import folded, header_row
from ppvae_jax.tables.origin import Origin
from ppvae_jax.tables.reading import Reading
from ppvae_jax.tables.table import Table

_GUARDED = ("'=", "'+", "'-", "'@")  # As `sheets` keeps a cell from being a formula.


def extract(grid: Grid, name: str, reading: Reading, labelled: bool) -> tuple[Table, set[str]]:
    """The table, and the fields of `reading` that mean nothing for this file."""
    obeyed = {*grid.obeyed, "text_column", "label_column"}
    if grid.header is False:  # Only texts, and so no column but the first.
        obeyed -= (
            {"label_column"} if reading.text_column == "1" else {"text_column", "label_column"}
        )
    unused = reading.given() - obeyed
    reading = reading._replace(**dict.fromkeys(unused - {"split"}))
    skipped, warnings = collections.Counter(dict(grid.skipped)), list(grid.warnings)

    header, rows = _header_and_rows(grid, name, reading, skipped)
    if grid.separator:
        header = ragged.with_row_names(header, rows)
        if count := ragged.rejoin(header, rows, grid.separator, name):
            warnings.append(
                f"{count:,} row(s) of {name} have an extra {grid.separator!r}, which is read as a "
                "part of the text. If it begins another column, give that a heading."
            )
    if "split" in folded(header) and "split" not in obeyed:
        unused.discard("split")
        kept = _of_split(rows, folded(header).index("split"), name, reading.split, warnings)
        rows, skipped["in other splits"] = kept, len(rows) - len(kept)

    found = [Column(0, "", [])] if grid.header is False else columns.columns_of(header, rows)
    text, given = _named_columns(found, name, reading)
    if text.holds_lists:
        rows = _row_for_each_item(rows, text.place, name)
        found = [text if c.place == text.place else c for c in columns.columns_of(header, rows)]
    marks = (given or columns.label_columns(found, text, name)) if labelled else []
    if labelled and not marks and len(found) > 1:
        warnings.append(
            f"No column of {name} was taken for labels. If one of {columns.listed(found)} "
            "has them, name it with --label-column."
        )

    texts = _cells(rows, text, grid, name)
    kept = [row for row, cell in zip(rows, texts, strict=True) if cell]
    if not kept:
        raise UserError(f"{name} has no texts in its column {text.name!r}.")
    skipped["without a text"] = len(rows) - len(kept)
    every = _labels(kept, text, marks, grid, name)
    names = {column.place: column.name for column in found}
    origin = Origin(kept if labelled else [], names, text.place, [column.place for column in marks])
    table = Table(
        name=name,
        texts=list(filter(None, texts)),
        labels=[each[0] if each else "" for each in every] if every else None,
        text_column=text.name if header or len(found) > 1 else None,
        label_column=marks[0].name if len(marks) == 1 else None,
        skipped=dict(+skipped),
        all_labels=every,
        encoding=grid.encoding,
        separator=grid.separator,
        sheet=grid.sheet,
        warnings=tuple(warnings),
        _origin=origin,
    )
    return table, unused


def column_names(grid: Grid, name: str) -> list[str]:
    """Those that a user can choose among, even if `extract` cannot."""
    header, rows = _header_and_rows(grid, name, Reading(), collections.Counter())
    return [] if grid.header is False else [c.name for c in columns.columns_of(header, rows)]


def _header_and_rows(
    grid: Grid, name: str, reading: Reading, skipped: collections.Counter[str]
) -> tuple[list[str], Rows]:
    """Counts in `skipped` the rows that are neither."""
    header, rows = [], list(filter(is_filled, grid.rows))
    skipped["empty"] = len(grid.rows) - len(rows)
    if grid.header:
        header, rows = grid.rows[0], list(filter(is_filled, grid.rows[1:]))
    elif rows and grid.header is None and (top := header_row(rows, reading, name)) is not None:
        header, rows, skipped["above the header"] = rows[top], rows[top + 1 :], top
        # Where files were joined, each brought its header, and maybe its byte-order mark.
        copies = header, ["\N{BYTE ORDER MARK}" + header[0], *header[1:]]
        kept = [row for row in rows if row not in copies]
        rows, skipped["that repeat the header"] = kept, len(rows) - len(kept)
    if not rows:
        raise UserError(f"{name} has no texts.")
    return header, rows


def _of_split(rows: Rows, place: int, name: str, wanted: str | None, warnings: list[str]) -> Rows:
    cells = [row[place].strip() if place < len(row) else "" for row in rows]
    chosen, doubts = splits.choose(dict.fromkeys(cells), wanted, name)
    warnings += doubts
    return [row for row, cell in zip(rows, cells, strict=True) if cell in chosen]


def _named_columns(found: list[Column], name: str, reading: Reading) -> tuple[Column, list[Column]]:
    """The column of the texts, and those that the user named for labels."""
    given = columns.all_named(found, reading.label_column, name) if reading.label_column else []
    others = [column for column in found if column not in given]
    if reading.text_column:
        text = columns.named(found, reading.text_column, name)
    elif len(found) == 1 and not found[0].heading:
        text = found[0]
    else:
        text = columns.text_column(others or found, name)
    if text in given:
        raise UserError(f"{text.name} holds the texts of {name}, so it cannot be --label-column.")
    return text, given


def _row_for_each_item(rows: Rows, place: int, name: str) -> Rows:
    """Where a row has a list of texts, such as an intent's examples."""
    spread = (
        [*row[:place], item, *row[place + 1 :]]
        for row in rows
        for cell in row[place : place + 1] or [""]
        for item in items_of(cell.strip()) or [cell]
    )
    return limited(spread, name)


def _labels(
    rows: Rows, text: Column, marks: list[Column], grid: Grid, name: str
) -> list[labels.Labels] | None:
    if not marks:
        return None
    if len(marks) > 1:
        return labels.of_yes_or_no({c.name: _cells(rows, c, grid, name) for c in marks}, name)
    cells = _cells(rows, marks[0], grid, name)
    if grid.separator:
        ragged.check_quotes(rows, text, marks[0], set(cells), grid.separator, name)
    return labels.of_cells(cells)


def _cells(rows: Rows, column: Column, grid: Grid, name: str) -> list[str]:
    """Each on one line, with single spaces."""
    place = column.place
    cells = [" ".join(row[place].split()) if place < len(row) else "" for row in rows]
    if UNCALCULATED in cells:
        raise UserError(
            f"The column {column.name!r} of {name} has formulas with no stored value. Open it in a "
            "spreadsheet program and save it, or name another with --text-column or --label-column."
        )
    if grid.header is None:  # It may have been through a spreadsheet.
        return [cell[1:] if cell.startswith(_GUARDED) else cell for cell in cells]
    return cells
