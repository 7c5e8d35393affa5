"""Labelled rows as Python has them: a dict, two lists, a `Table`, a DataFrame or a `Dataset`."""

import contextlib
from collections.abc import Iterable, Mapping
from types import NoneType
from typing import Any

import numpy as np

from ppvae_jax import arguments
from ppvae_jax.errors import UserError, wrong_argument
from ppvae_jax.tables.extract import tables_of
from ppvae_jax.tables.grid import Grid, Typed, cell_of
from ppvae_jax.tables.records import are_columns
from ppvae_jax.tables.table import Given, Reading, Table


def table_of(
    name: str, rows: Any, text_column: Any = None, label_column: Any = None, labels: Any = None
) -> Table:
    """Columns are found as a file's are, unless `text_column` and `label_column` name them."""
    reading = Reading.of(text_column=text_column, label_column=label_column)
    if labels is not None and (isinstance(rows, Mapping | Table) or arguments.is_frame(rows)):
        raise UserError(f"{name} has its own labels. Leave out labels, which is for a list.")
    if _has_columns(rows) or (isinstance(rows, Mapping) and reading.text_column in rows):
        return tables_of([grid_of(name, rows)], reading)[0]
    if reading.given():
        raise UserError(f"{name} has no columns to choose among. Leave out {min(reading.given())}.")
    if labels is None:
        return rows if isinstance(rows, Table) else _of_groups(name, rows)
    texts = arguments.listed(name, rows)
    if isinstance(labels, str | bytes | Mapping) or not isinstance(labels, Iterable):
        raise wrong_argument("labels", labels, "a list with a label for each text")
    if len(labels := list(labels)) != len(texts):
        raise UserError(f"There are {len(texts):,} texts, but {len(labels):,} labels.")
    return table_of(name, {"text": texts, "label": labels}, text_column="text")


def grouped(name: str, examples: Any, also: Iterable[Any] = ()) -> dict[Any, list[str]]:
    """Texts by label, from such a mapping or a table. The labels in `also` may have none."""
    is_table = isinstance(examples, Table) or _has_columns(examples)
    if is_table and not (examples := table_of(name, examples).by_label()):
        raise UserError(f"{name} has no column of labels. Name that column label.")
    return arguments.grouped(name, examples, also)


def grid_of(name: str, frame: Any) -> Grid:
    """Neither pandas nor `datasets` is imported for it."""
    refusal = UserError(f"{name} must be one table or split in memory, with distinct headings.")
    try:
        if hasattr(frame, "with_format"):  # A `Dataset`, whose own format may round its values.
            frame = frame.with_format("arrow")[:]
        if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "iloc"):
            from ppvae_jax.tables import arrow

            return arrow.read_arrow(arrow.pyarrow.table(frame), name)
        if hasattr(frame, "iloc") and all(each not in (None, *frame) for each in frame.index.names):
            frame = frame.reset_index()  # An index with a name is a column.
        names = list(getattr(frame, "columns", frame))
        columns = {str(each): frame[each] for each in names}
        if len(columns) < len(names):
            raise refusal
        cells = [[cell_of(_plain(value)) for value in column] for column in columns.values()]
        rows = [list(columns), *map(list, zip(*cells, strict=True))]
    except (AttributeError, TypeError, ValueError, KeyError) as error:
        raise refusal from error
    types = {each: column.dtype for each, column in columns.items() if hasattr(column, "dtype")}
    return Grid(name, rows, headed=True, types=types)


def as_series(pandas: Any, values: list[Any], dtype: Any) -> Any:
    """A column keeps its dtype if that holds its values. With gaps, whole numbers stay exact."""
    kinds, exact = set(map(type, values)) - {NoneType}, pandas.Series(values, dtype=object)
    with contextlib.suppress(OverflowError, TypeError, ValueError):
        if kinds in ({int}, {bool}) and None in values and isinstance(dtype, np.dtype | None):
            return pandas.Series(pandas.array(values))  # NumPy would make floats of them.
        if dtype is None:
            return pandas.Series(values) if len(kinds) == 1 else exact
        unknown = dtype == "category" and not exact.dropna().isin(dtype.categories).all()
        typed = exact.astype("category" if unknown else dtype)
        if typed.dropna().tolist() == exact.dropna().tolist():
            return typed
    return exact


def _has_columns(rows: Any) -> bool:
    return arguments.is_frame(rows) or (isinstance(rows, Mapping) and are_columns(rows))


def _plain(value: Any) -> Any:
    """pandas has missing values of its own, and NumPy numbers and lists."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_plain, value)) if isinstance(value, list | tuple | set) else value


def _of_groups(name: str, examples: Any) -> Table:
    """Its keys are the labels just as they are, by no rule of files."""
    groups = arguments.grouped(name, examples)
    texts = [text for each in groups.values() for text in each]
    labels = [str(label) for label, each in groups.items() for _ in each]
    cells: list[str] = [Typed(str(label), label) for label, each in groups.items() for _ in each]
    at = list(range(len(texts)))
    given = Given({"text": texts, "label": cells}, at, "text", ["label"], keys=tuple(groups))
    return Table(name, texts, labels, "text", "label", {}, list(zip(labels)), _given=given)
