"""A file that says what some labels mean."""

from collections.abc import Iterable

from ppvae_jax.errors import UserError
from ppvae_jax.tables.formats import read_grid
from ppvae_jax.tables.reading import Reading
from ppvae_jax.tables.source import read_source

_HEADING_WORDS = 3  # A first row with more in a cell is a description, and no header.


def read_descriptions(path: str, labels: Iterable[str], encoding: str | None) -> dict[str, str]:
    """Each row holds one of the `labels` and its description, in either order. A header may not."""
    source, known = read_source(path), {label.casefold(): label for label in labels}
    grid = read_grid(source, Reading(encoding=encoding))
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
                f"{source.name} has the row {row!r:.60}. Each must have two cells: one of the "
                f"table's labels, such as {min(known.values())!r}, and its description."
            )
    return described
