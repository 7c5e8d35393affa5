"""Arrow's tables, which Parquet and Hugging Face's `Dataset` hold, to rows and back."""

import contextlib
import io
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow
import pyarrow.parquet

from ppvae_jax.errors import UserError
from ppvae_jax.tables.grid import Grid, Typed, cell_of, check_limits, limited
from ppvae_jax.tables.nested import follow, parsed

_FEATURES = b"huggingface"  # The key under which a schema has a `Dataset`'s.
_FAULTS = pyarrow.ArrowException, OSError, ValueError, TypeError, OverflowError, LookupError


def read_parquet(content: bytes, name: str) -> Grid:
    try:
        facts = pyarrow.parquet.read_metadata(io.BytesIO(content))
        groups = [facts.row_group(i) for i in range(facts.num_row_groups)]
        values = sum(g.column(i).num_values for g in groups for i in range(g.num_columns))
        check_limits(name, sum(g.total_byte_size for g in groups), facts.num_columns, values)
        # As dictionaries, repeated strings are held once, however many rows have them.
        strings = [
            c.path for c in facts.schema if c.physical_type == "BYTE_ARRAY" and c.name == c.path
        ]
        # A thread of Arrow's that still holds a Python object at exit aborts the process.
        file = pyarrow.parquet.ParquetFile(
            io.BytesIO(content), read_dictionary=strings, pre_buffer=False
        )
        table = file.read(use_threads=False)
        return read_arrow(table, name, pyarrow.parquet.read_schema(io.BytesIO(content)))
    except _FAULTS as error:
        raise UserError(f"{name} is a damaged Parquet file. Save it again.") from error


def read_arrow(table: pyarrow.Table, name: str, types: pyarrow.Schema | None = None) -> Grid:
    features = parsed((table.schema.metadata or {}).get(_FEATURES, "null"))
    columns = []
    for heading, column in zip(table.column_names, table.columns, strict=True):
        cells = [cell for chunk in column.chunks for cell in _cells(chunk)]
        feature = follow(features, ("info", "features", heading))
        feature = feature[0] if feature and isinstance(feature, list) else feature
        names = follow(feature, ("names",)) or follow(feature, ("feature", "names"))
        columns.append([_named(cell, names) for cell in cells] if names else cells)
    rows = itertools.chain([table.column_names], map(list, zip(*columns, strict=True)))
    return Grid(name, limited(rows, name), headed=True, types=types or table.schema)


def as_arrow(columns: Mapping[str, Sequence[Any]], types: Any = None) -> pyarrow.Table:
    """Columns keep the types and the features that they had, if `types` is a schema."""
    schema = types if isinstance(types, pyarrow.Schema) else pyarrow.schema([])
    kinds = dict(zip(schema.names, schema.types, strict=True))
    arrays = {name: _array(values, kinds.get(name)) for name, values in columns.items()}
    features = (schema.metadata or {}).get(_FEATURES)
    return pyarrow.table(arrays, metadata={_FEATURES: features} if features else None)


def _cells(array: pyarrow.Array) -> list[str]:
    if isinstance(array, pyarrow.DictionaryArray):
        known = _cells(array.dictionary)
        return ["" if i is None else known[i] for i in array.indices.to_pylist()]
    try:
        return list(map(cell_of, array.to_pylist()))
    except ValueError:  # Python's own types lack nanoseconds.
        return list(map(cell_of, array.cast("string").to_pylist()))


def _named(cell: str, names: list[str]) -> str:
    """A `ClassLabel`'s numbers read as their names, and -1 as none."""
    if not isinstance(cell, Typed):
        return cell
    numbers = cell.value if isinstance(cell.value, list) else [cell.value]
    found = [str(names[number]) for number in numbers if number in range(len(names))]
    return Typed(json.dumps(found) if numbers is cell.value else "".join(found), cell.value)


def _array(values: Sequence[Any], kind: pyarrow.DataType | None) -> pyarrow.Array:
    """What no type of Parquet's holds is text: a column that mixes types, or an empty object."""
    for each in (kind, None):
        with contextlib.suppress(*_FAULTS):
            array = pyarrow.array(values, each)
            if kind and pyarrow.types.is_timestamp(kind):  # Nanoseconds were read as text.
                return array.cast(kind)
            if "struct<>" not in str(array.type):
                return array
    return pyarrow.array([None if v is None else str(cell_of(v) or v) for v in values])
