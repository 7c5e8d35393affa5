"""The table that comes back: new rows in the form of the given ones, and maybe after those."""

import collections
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ppvae_jax.tables.columns import LABEL_HEADINGS, free_name, is_bookkeeping, words_of
from ppvae_jax.tables.grid import MISSING, NO, YES, folded, source_of, value_of
from ppvae_jax.tables.labels import are_vectors
from ppvae_jax.tables.nested import items_of, parsed
from ppvae_jax.tables.table import Labels, Table

# The names of our two columns. A later one is taken if the user has an earlier one for another use.
_GENERATED = "generated", "is_generated", "was_generated"
_CONFIDENCE = "confidence", "gate_confidence"
_PROBABILITY = re.compile(r"([01](\.\d+)?|\d(\.\d+)?e-\d+)?")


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


def entries_of(table: Table, generated: bool | None = None) -> list[Entry]:
    """One for each text, or only those that a column `generated` does or does not mark."""
    every, marked = table.all_labels or itertools.repeat(()), _marked(table)
    rows = zip(table.texts, every, table._given.at, strict=False)
    return [Entry(text, labels, i) for text, labels, i in rows if generated in (None, marked[i])]


def generated(table: Table) -> list[Entry]:
    """Its entries, but for those that a column `generated` marks as real."""
    return entries_of(table, generated=bool(_marks(table)))


def label_values(table: Table) -> dict[str, Any]:
    """By its text, each label that was given as another value. Of a dict, each key."""
    found = {str(key): key for key in table._given.keys}
    examples = _commonest(table, table._given.labels)
    if found or table._has_ticks or are_vectors(_lists(examples)):
        return found
    for labels, (value,) in examples.items():
        items = value if isinstance(value, list) else [value]
        pairs = zip(labels, items, strict=True) if len(items) == len(labels) else ()
        found |= {label: item for label, item in pairs if not isinstance(item, str | dict)}
    return found


def relabelled(by_value: Mapping[Any, Any], table: Table) -> dict[str, Any]:
    """With each key that is the value of one of the table's labels, such as 0, as that label."""
    labels = {str(value): label for label, value in label_values(table).items()}
    return {labels.get(str(key), str(key)): each for key, each in by_value.items()}


def columns_of(table: Table, new: Sequence[Entry], with_inputs: bool) -> dict[str, list[Any]]:
    """The new texts and labels. `with_inputs` puts every given row first, with all its columns."""
    given, examples = table._given, _commonest(table, table._given.labels)
    words = any(isinstance(value_of(cell), list) for cell in given.columns[given.text])
    columns = {given.text: [entry.text.split() if words else entry.text for entry in new]}
    values = label_values(table)
    for labels in {entry.labels for entry in new} - examples.keys():
        examples[labels] = _written(labels, [values.get(x, x) for x in labels], examples, table)
    for i, name in enumerate(given.labels):
        columns[name] = [examples[entry.labels][i] for entry in new]
    if not with_inputs:
        return columns
    for name in given.columns.keys() - columns.keys():
        restated = _commonest(table, [name]) if _restates_labels(table, name) else {}
        columns[name] = [restated.get(entry.labels, [None])[0] for entry in new]
    return {name: cells + columns[name] for name, cells in given.columns.items()}


def add_marks(
    columns: dict[str, list[Any]], table: Table, confidences: list[float | None], given: int
) -> None:
    """Adds `generated` and `confidence`. If the `given` rows have them from us, they are reused."""
    marks = _marks(table) if given else []
    after = list(columns)[list(columns).index(marks[0]) :] if marks else []
    for name in marks or [free_name(columns, *_GENERATED)]:
        columns[name] = _marked(table)[:given] + [True] * (len(confidences) - given)
    for name in filter(after.__contains__, reversed(_CONFIDENCE)):
        if all(map(_PROBABILITY.fullmatch, old := folded(columns[name][:given]))):
            columns[name] = [float(cell) if cell else None for cell in old] + confidences[given:]
            return
    columns[free_name(columns, *_CONFIDENCE)] = confidences


def _marks(table: Table) -> list[str]:
    """The columns that say which rows are generated."""
    columns, labels = table._given.columns, table._given.labels
    names = [name for name in columns if name.casefold() in _GENERATED and name not in labels]
    return [name for name in names if set(folded(columns[name])) <= YES | NO | MISSING]


def _marked(table: Table) -> list[bool]:
    marks = [folded(table._given.columns[name]) for name in _marks(table)]
    return [any(mark[i] in YES for mark in marks) for i in range(table._given.size)]


def _commonest(table: Table, names: Sequence[str]) -> dict[Labels, list[Any]]:
    """For each set of labels that a row has, its commonest values in some columns."""
    cells = (tuple(table._given.columns[name][i] for name in names) for i in table._given.at)
    counts = collections.Counter(zip(table.all_labels or (), cells, strict=False))
    pairs = sorted(counts, key=lambda pair: (any(pair[1]), counts[pair]))
    return {labels: list(map(_copy_of, own)) for labels, own in pairs if labels}


def _copy_of(cell: str) -> Any:
    """Its value for another row. That has no format of a sheet's, so 00123 becomes a text."""
    return str(cell) if source_of(cell) and cell != str(value_of(cell)) else value_of(cell)


def _lists(examples: Mapping[Labels, list[Any]]) -> list[list[str]]:
    return [items for cell, *_ in examples.values() if (items := items_of(str(cell))) is not None]


def _written(
    labels: Labels, values: list[Any], examples: Mapping[Labels, list[Any]], table: Table
) -> list[Any]:
    """The cells for a set of labels that no given row has, in the form of the others."""
    given, lists = table._given, _lists(examples)
    if table._has_ticks:
        ticks = {str(cell).lower() in YES: cell for cells in examples.values() for cell in cells}
        return [ticks.get(name in labels) for name in given.labels]
    if are_vectors(lists):
        return [[int(str(i) in labels) for i in range(len(lists[0]))]]
    (fullest,) = examples.get(max(examples, key=len, default=()), [None])
    if isinstance(form := parsed(fullest) if isinstance(fullest, str) else fullest, dict):
        ticked = {key: float(key in labels) for key in form}
        return [dict.fromkeys(form, values) if len(form) == 1 else ticked]
    return [values if lists else given.joiner.join(labels) if labels[1:] else values[0]]


def _restates_labels(table: Table, name: str) -> bool:
    """Whether a column's value follows from the labels, as a name does from its number."""
    rows = zip(table.all_labels or (), table._given.at, strict=False)
    pairs = [
        (labels, cell) for labels, i in rows if labels and (cell := table._given.columns[name][i])
    ]
    about_rows = is_bookkeeping(name) and LABEL_HEADINGS.isdisjoint(words_of(name))
    follows = len(set(pairs)) == len(dict(pairs)) <= len(pairs) / 2
    return follows and len(set(dict(pairs).values())) > 1 and not about_rows
