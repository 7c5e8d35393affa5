"""The table that comes back: new rows in the form of the given ones, and maybe after those."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ppvae_jax.tables.columns import YES
from ppvae_jax.tables.grid import UNCALCULATED, value_of
from ppvae_jax.tables.labels import Labels
from ppvae_jax.tables.table import Table

_GENERATED = "generated", "is_generated", "was_generated"


class Entry(NamedTuple):
    text: str
    labels: Labels
    source: int | None = None  # Its row in the given table. A new one has none.


def by_label(entries: Sequence[Entry], labels: Iterable[str] = ()) -> dict[str, list[str]]:
    """Their texts. A text with several labels is under each, and the `labels` are there anyway."""
    groups: dict[str, list[str]] = {label: [] for label in labels}
    for entry in entries:
        for label in entry.labels:
            groups.setdefault(label, []).append(entry.text)
    return groups


def entries_of(table: Table) -> list[Entry]:
    """The rows to train on. In columns of 0 and 1, to have no label is to have none of them."""
    return [entry for entry in _entries(table) if entry.labels or table._has_ticks]


def generated(table: Table) -> list[Entry]:
    """Its rows, but for those that a column of ours marks as given."""
    origin, rows = table._origin, _entries(table)
    places = {name: place for place, name in origin.names.items()}
    if not (marks := [places[name] for name in _GENERATED if name in places]):
        return rows
    return list(itertools.compress(rows, (c.casefold() in YES for c in origin.cells(marks[-1]))))


def columns_of(
    table: Table,
    values: Mapping[str, Any],
    entries: Sequence[Entry],
    confidences: Sequence[float],
    others: bool,
) -> dict[str, list[Any]]:
    """The texts and labels, among the `others` if those are wanted, and then our two columns."""
    origin = table._origin
    cells = list(map(origin.form(values), (entry.labels for entry in entries)))
    ours = {origin.text: [entry.text for entry in entries]}
    ours |= {place: [each[i] for each in cells] for i, place in enumerate(origin.labels)}

    def given(place: int) -> list[Any]:
        own = [None if cell == UNCALCULATED else value_of(cell) for cell in origin.cells(place)]
        return [None if entry.source is None else own[entry.source] for entry in entries]

    columns: dict[str, list[Any]] = {}
    for place in origin.names if others else ours:
        column = ours[place] if place in ours else given(place)
        columns[_free(columns, origin.names[place])] = column
    columns[_free(columns, *_GENERATED)] = [entry.source is None for entry in entries]
    columns[_free(columns, "confidence", "gate_confidence")] = list(confidences)
    return columns


def _entries(table: Table) -> list[Entry]:
    return list(
        map(Entry, table.texts, table.all_labels or itertools.repeat(()), itertools.count())
    )


def _free(taken: Collection[str], *names: str) -> str:
    numbered = (f"{names[0]}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain(names, numbered) if name not in taken)
