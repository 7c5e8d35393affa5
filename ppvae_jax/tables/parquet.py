"""A Parquet file as rows."""

import io
import itertools
from collections.abc import Iterator
from typing import Any

from ppvae_jax.errors import UserError
from ppvae_jax.tables.grid import Grid, cell_of, check_shape, limited
from ppvae_jax.tables.source import check_size


def read_parquet(content: bytes, name: str) -> Grid:
    import pyarrow
    import pyarrow.parquet  # Slow to import.

    try:
        facts = pyarrow.parquet.read_metadata(io.BytesIO(content))
        groups = [facts.row_group(i) for i in range(facts.num_row_groups)]
        values = sum(g.column(i).num_values for g in groups for i in range(g.num_columns))
        check_shape(facts.num_columns, values, name)
        check_size(sum(group.total_byte_size for group in groups), name)
        # As dictionaries, repeated strings are held once, however many rows have them.
        strings = [column.path for column in facts.schema if column.physical_type == "BYTE_ARRAY"]
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content), read_dictionary=strings)
        rows = itertools.chain([file.schema_arrow.names], _rows(file))
        return Grid(limited(rows, name), "Parquet", header=True)
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, LookupError) as error:
        raise UserError(f"{name} is a damaged Parquet file. Save it again.") from error


def _rows(file: Any) -> Iterator[list[str]]:
    for i in range(file.num_row_groups):
        columns = file.read_row_group(i, use_threads=False).columns
        cells = ([cell for chunk in column.chunks for cell in _cells(chunk)] for column in columns)
        yield from map(list, zip(*cells, strict=True))


def _cells(array: Any) -> list[str]:
    if hasattr(array, "dictionary"):
        known = _cells(array.dictionary)
        return ["" if i is None else known[i] for i in array.indices.to_pylist()]
    if str(array.type).startswith(("time", "duration")):  # Python's own types lack nanoseconds.
        array = array.cast("string")
    values = array.to_pylist()
    return [cell_of(v.decode(errors="replace") if isinstance(v, bytes) else v) for v in values]
