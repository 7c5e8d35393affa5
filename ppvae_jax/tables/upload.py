"""A file that a browser has sent: its examples, and a preview of how it is read."""

import io
import pathlib
from typing import Any

from ppvae_jax.data.examples import Examples
from ppvae_jax.errors import UserError
from ppvae_jax.tables.conditions import examples_of
from ppvae_jax.tables.extract import column_names, extract
from ppvae_jax.tables.formats import read_grid
from ppvae_jax.tables.reading import Reading
from ppvae_jax.tables.source import source_of
from ppvae_jax.tables.table import Table

_SHOWN_ROWS, _SHOWN_CHARACTERS = 5, 200


class Upload:
    """`name` is never opened. With a `label`, all its texts are examples of that one."""

    def __init__(self, name: str, content: bytes, reading: Reading, label: str | None):
        self._source = source_of(pathlib.PureWindowsPath(name).name, content)
        self._grid, self._reading, self._label = read_grid(self._source, reading), reading, label

    def examples(self) -> Examples:
        return examples_of([self._table()], self._label)

    def preview(self) -> dict[str, Any]:
        """Its `sheets` and `columns`, and the `table` that it is read as, or else the `problem`."""
        choices = {"sheets": self._sheets(), "columns": column_names(self._grid, self._source.name)}
        try:
            table = self._table()
        except UserError as error:
            return choices | {"problem": str(error)}
        examples = examples_of([table], self._label)
        labels = table.labels if table.by_label() and table.labels else [*examples] * _SHOWN_ROWS
        texts = [text[:_SHOWN_CHARACTERS] for text in table.texts[:_SHOWN_ROWS]]
        found = {
            "summary": str(table),
            "sheet": table.sheet,
            "text_column": table.text_column,
            "label_column": table.label_column,
            "labels": {label: len(own) for label, own in examples.items()},
            "first_rows": list(zip(texts, labels, strict=False)),
        }
        return choices | {"table": found}

    def _sheets(self) -> list[str]:
        import openpyxl  # Slow to import.

        content = io.BytesIO(self._source.content)
        return openpyxl.load_workbook(content, True).sheetnames if self._grid.sheet else []

    def _table(self) -> Table:
        return extract(self._grid, self._source.name, self._reading, not self._label)[0]
