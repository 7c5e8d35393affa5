"""The rows that a table was read from, so that new rows can take their form."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ppvae_jax.tables.cells import items_of
from ppvae_jax.tables.columns import NO, YES
from ppvae_jax.tables.grid import Rows, value_of
from ppvae_jax.tables.labels import Labels, are_vectors, joiner_of


@dataclasses.dataclass(frozen=True, eq=False)
class Origin:
    """A column is known by its place in a row."""

    rows: Rows  # One for each of the table's texts.
    names: dict[int, str]  # Of all the columns.
    text: int
    labels: list[int]  # One column, or several of 0 and 1.

    def cells(self, place: int) -> list[str]:
        return [row[place] if place < len(row) else "" for row in self.rows]

    def values(self, every: Sequence[Labels]) -> dict[str, Any]:
        """The labels that were stored as something else than their text, such as a number."""
        found: dict[str, Any] = {}
        if len(self.labels) == 1 and not are_vectors(self._lists):
            for cell, labels in dict(zip(self.cells(self.labels[0]), every, strict=True)).items():
                items = value if isinstance(value := value_of(cell), list) else [value]
                pairs = zip(labels, items, strict=True) if len(items) == len(labels) else ()
                found |= {label: item for label, item in pairs if not isinstance(item, str)}
        return found

    def form(self, values: Mapping[str, Any]) -> Callable[[Labels], list[Any]]:
        """From a row's labels to its cell in each column of labels, written as the others are."""
        cells, lists = self._distinct, self._lists
        if len(self.labels) > 1:
            no, yes = (
                next((value_of(cell) for cell in cells if cell.strip().casefold() in kind), None)
                for kind in (NO, YES)
            )
            return lambda labels: [yes if self.names[p] in labels else no for p in self.labels]
        if are_vectors(lists):
            return lambda labels: [[int(str(i) in labels) for i in range(len(lists[0]))]]
        if lists:
            return lambda labels: [[values.get(label, label) for label in labels]]
        joiner = joiner_of(cells) or ""
        return lambda labels: [values.get(joined := joiner.join(labels), joined or None)]

    @functools.cached_property
    def _distinct(self) -> list[str]:
        """The cells of the columns of labels."""
        return list(dict.fromkeys(cell for place in self.labels for cell in self.cells(place)))

    @property
    def _lists(self) -> list[list[str]]:
        return [items for cell in self._distinct if (items := items_of(cell.strip())) is not None]
