"""A file that a browser has sent: its examples, and a preview of how it is read."""

import pathlib
from typing import Any

from ppvae_jax.data.examples import Examples
from ppvae_jax.errors import UserError
from ppvae_jax.tables.conditions import examples_of
from ppvae_jax.tables.extract import Extraction
from ppvae_jax.tables.formats import read_grid
from ppvae_jax.tables.reading import Reading

_SHOWN_ROWS, _SHOWN_CHARACTERS = 5, 200


class Upload:
    """`name` is never opened. With a `label`, all its texts are examples of that one."""

    def __init__(self, name: str, content: bytes, reading: Reading, label: str | None):
        self._name, self._reading, self._label = pathlib.PureWindowsPath(name).name, reading, label
        self._grid = read_grid(self._name, content, reading)

    def examples(self) -> Examples:
        table = Extraction(self._grid, self._name, self._reading).table(not self._label)
        return examples_of([table], self._label)

    def preview(self) -> dict[str, Any]:
        """Its `sheets` and `columns`, and the `table` that it is read as, or else the `problem`."""
        choices: dict[str, Any] = {"sheets": self._grid.sheets, "columns": []}
        try:
            found = Extraction(self._grid, self._name, self._reading)
            if self._grid.header is not False:
                choices["columns"] = [column.name for column in found.columns]
            examples = examples_of([table := found.table(not self._label)], self._label)
        except UserError as error:
            return choices | {"problem": str(error)}
        labels = table.labels if table.by_label() and table.labels else [*examples] * _SHOWN_ROWS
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
