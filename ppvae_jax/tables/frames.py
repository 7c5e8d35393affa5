"""Labelled rows as Python has them: a dict, two lists, a `Table`, a DataFrame or a `Dataset`.

Neither pandas nor `datasets` is imported for it.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppvae_jax import arguments
from ppvae_jax.errors import UserError, wrong_argument
from ppvae_jax.tables.extract import extract
from ppvae_jax.tables.grid import Grid, Typed, cell_of
from ppvae_jax.tables.origin import Origin
from ppvae_jax.tables.read import reading_of
from ppvae_jax.tables.table import Table


def table_of(name: str, rows: Any, labels: Any = None, **columns: Any) -> Table:
    """Columns are found as a file's are, unless `text_column` and `label_column` name them."""
    reading = reading_of(**columns)
    if labels is not None and (isinstance(rows, Mapping | Table) or arguments.is_frame(rows)):
        raise UserError(f"{name} has its own labels. Leave out labels, which is for a list.")
    if arguments.is_frame(rows):
        names = list(getattr(rows, "column_names", None) or rows.columns)
        if len(set(names)) < len(names) or isinstance(getattr(rows, "column_names", 0), Mapping):
            raise UserError(f"{name} must be one table, such as a split, with distinct headings.")
        features = features_of(rows)
        cells = [[_cell(value, features.get(each)) for value in rows[each]] for each in names]
        grid = Grid([list(map(str, names)), *map(list, zip(*cells, strict=True))], "a table", True)
        return extract(grid, name, reading, labelled=True)[0]
    if reading.given():
        raise UserError(f"{name} has no columns to choose among. Leave out {min(reading.given())}.")
    if labels is not None:
        return _of_lists(name, arguments.listed(name, rows), labels)
    return rows if isinstance(rows, Table) else _of_groups(name, rows)


def grouped(name: str, examples: Any, also: Iterable[Any] = ()) -> dict[Any, list[str]]:
    """Texts by label, from such a mapping or a table. The labels in `also` may have none."""
    is_table = isinstance(examples, Table) or arguments.is_frame(examples)
    if is_table and not (examples := table_of(name, examples).by_label()):
        raise UserError(f"{name} has no column of labels. Name that column label.")
    return arguments.grouped(name, examples, also)


def label_values(rows: Any, table: Table) -> dict[str, Any]:
    """By its text, each label that has another value, such as a number. Of a dict, each key."""
    if isinstance(rows, Mapping) and not arguments.is_frame(rows):
        return {str(label): label for label in rows}
    return table._origin.values(table.all_labels or [])


def features_of(rows: Any) -> dict[str, Any]:
    """A `Dataset`'s, by column."""
    return dict(rows.features or {}) if hasattr(rows, "column_names") else {}


def _of_lists(name: str, texts: list[str], labels: Any) -> Table:
    if isinstance(labels, str | bytes | Mapping) or not isinstance(labels, Iterable):
        raise wrong_argument("labels", labels, "a list with a label for each text")
    if len(cells := [_cell(label, None) for label in labels]) != len(texts):
        raise UserError(f"There are {len(texts):,} texts, but {len(cells):,} labels.")
    grid = Grid([["text", "label"], *map(list, zip(texts, cells, strict=True))], "a table", True)
    return extract(grid, name, reading_of(text_column=1, label_column=2), labelled=True)[0]


def _of_groups(name: str, examples: Any) -> Table:
    """Its keys are the labels just as they are, by no rule of files."""
    groups = arguments.grouped(name, examples)
    rows = [[text, str(label)] for label, each in groups.items() for text in each]
    texts, labels = [text for text, _ in rows], [label for _, label in rows]
    origin = Origin(rows, {0: "text", 1: "label"}, 0, [1])
    return Table(name, texts, labels, "text", "label", {}, list(zip(labels)), _origin=origin)


def _cell(value: Any, feature: Any) -> str:
    """pandas has missing values of its own. A `ClassLabel`'s number is read as its name."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return ""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    value = list(value) if isinstance(value, tuple | set) else value
    if not (names := getattr(getattr(feature, "feature", feature), "names", None)):
        return cell_of(value)
    if isinstance(value, list):
        return Typed(json.dumps([names[number] for number in value]), value)
    return Typed("" if value is None or value < 0 else names[value], value)
