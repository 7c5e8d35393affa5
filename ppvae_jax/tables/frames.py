"""Labelled rows as Python has them: a dict, two lists, a `Table`, a DataFrame or a `Dataset`."""

import contextlib
from collections.abc import Iterable, Mapping
from types import NoneType
from typing import Any

import numpy as np

from ppvae_jax import arguments
from ppvae_jax.errors import UserError, wrong_argument
from ppvae_jax.tables import joining
from ppvae_jax.tables.extract import Extraction
from ppvae_jax.tables.grid import Grid, Typed, cell_of
from ppvae_jax.tables.records import are_columns
from ppvae_jax.tables.table import Given, Reading, Table


def table_of(name: str, rows: Any, labels: Any = None, **columns: Any) -> Table:
    """Columns are found as a file's are, unless `text_column` and `label_column` name them."""
    reading = Reading.of(**columns)
    if labels is not None and (isinstance(rows, Mapping | Table) or arguments.is_frame(rows)):
        raise UserError(f"{name} has its own labels. Leave out labels, which is for a list.")
    if _has_columns(rows) or (isinstance(rows, Mapping) and reading.text_column in rows):
        return read_frame(name, rows, reading)
    if reading.given():
        raise UserError(f"{name} has no columns to choose among. Leave out {min(reading.given())}.")
    if labels is not None:
        return _of_lists(name, arguments.listed(name, rows), labels)
    return rows if isinstance(rows, Table) else _of_groups(name, rows)


def grouped(name: str, examples: Any, also: Iterable[Any] = ()) -> dict[Any, list[str]]:
    """Texts by label, from such a mapping or a table. The labels in `also` may have none."""
    is_table = isinstance(examples, Table) or _has_columns(examples)
    if is_table and not (examples := table_of(name, examples).by_label()):
        raise UserError(f"{name} has no column of labels. Name that column label.")
    return arguments.grouped(name, examples, also)


def label_values(rows: Any, table: Table) -> dict[str, Any]:
    """By its text, each label that has another value, such as a number. Of a dict, each key."""
    if isinstance(rows, Mapping) and table._given.types is None:
        return {str(label): label for label in rows}
    return joining.label_values(table)


def read_frame(name: str, frame: Any, reading: Reading, labelled: bool = True) -> Table:
    try:
        grid = _grid(name, frame)
    except (AttributeError, TypeError, ValueError, KeyError) as error:
        raise UserError(
            f"{name} must be one table in memory, such as a split, with distinct headings."
        ) from error
    if (found := Extraction(grid, name, reading)).unused:
        raise UserError(f"In {name}, {reading.spelled(found.unused)} finds nothing. Leave it out.")
    return found.table(labelled)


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


def _grid(name: str, frame: Any) -> Grid:
    """Neither pandas nor `datasets` is imported for it."""
    if hasattr(frame, "with_format"):  # A `Dataset`, whose own format may round its values.
        frame = frame.with_format("arrow")[:]
    if hasattr(frame, "__arrow_c_stream__") and not hasattr(frame, "iloc"):
        from ppvae_jax.tables import arrow

        return arrow.read_arrow(arrow.pyarrow.table(frame), name)
    if hasattr(frame, "iloc") and all(each not in (None, *frame) for each in frame.index.names):
        frame = frame.reset_index()  # An index with a name is a column.
    names = list(getattr(frame, "columns", frame))
    if len(set(map(str, names))) < len(names):
        raise ValueError("Two columns have one heading.")
    cells = [[cell_of(_plain(value)) for value in frame[each]] for each in names]
    types = {str(each): frame[each].dtype for each in names if hasattr(frame[each], "dtype")}
    rows = [list(map(str, names)), *map(list, zip(*cells, strict=True))]
    return Grid(rows, "a table", header=True, types=types)


def _plain(value: Any) -> Any:
    """pandas has missing values of its own, and NumPy numbers and lists."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_plain, value)) if isinstance(value, list | tuple | set) else value


def _of_lists(name: str, texts: list[str], labels: Any) -> Table:
    if isinstance(labels, str | bytes | Mapping) or not isinstance(labels, Iterable):
        raise wrong_argument("labels", labels, "a list with a label for each text")
    if len(labels := list(labels)) != len(texts):
        raise UserError(f"There are {len(texts):,} texts, but {len(labels):,} labels.")
    return read_frame(name, {"text": texts, "label": labels}, Reading("text"))


def _of_groups(name: str, examples: Any) -> Table:
    """Its keys are the labels just as they are, by no rule of files."""
    groups = arguments.grouped(name, examples)
    texts = [text for each in groups.values() for text in each]
    labels = [str(label) for label, each in groups.items() for _ in each]
    cells: list[str] = [Typed(str(label), label) for label, each in groups.items() for _ in each]
    given = Given({"text": texts, "label": cells}, list(range(len(texts))), "text", ["label"])
    return Table(name, texts, labels, "text", "label", {}, list(zip(labels)), _given=given)
