"""What `augment` returns: a table, which converts to each kind that `augment` takes."""

import dataclasses
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

from ppvae_jax import arguments
from ppvae_jax.errors import UserError
from ppvae_jax.tables import frames, joining, output
from ppvae_jax.tables.grid import value_of
from ppvae_jax.tables.table import Given, Table


@dataclasses.dataclass(frozen=True)
class Augmented:
    """What `augment` made.

    Attributes:
      texts: The new texts, by label. One with several labels is under each. A label may have fewer
        than were asked for.
      columns: The table, by column: the texts and the labels, named and written as they were given,
        then `generated` and `confidence`. `with_inputs` adds every given row and its columns.
      missing: How many rows each label that fell short still lacks.
    """

    texts: dict[Any, list[str]]
    columns: dict[str, list[Any]] = dataclasses.field(repr=False)
    missing: dict[Any, int]
    _lists: tuple[list[str], list[Any]] = dataclasses.field(repr=False)
    _cells: dict[str, list[Any]] = dataclasses.field(repr=False)  # With a sheet's formats.
    _given: Given = dataclasses.field(repr=False)
    _count: int = dataclasses.field(repr=False)  # Of the new rows.

    def to_lists(self) -> tuple[list[str], list[Any]]:
        """The table's labelled texts, and each one's label, or its list of labels.

        Example:
          texts, labels = made.to_lists()
        """
        return list(self._lists[0]), list(self._lists[1])

    def to_pandas(self) -> Any:
        """The table as a DataFrame.

        Example:
          sure = made.to_pandas().query("confidence > 0.9")
        """
        pandas, types = _imported("pandas"), self._given.types
        dtypes = types if isinstance(types, dict) else {}
        columns = self.columns.items()
        return pandas.DataFrame({k: frames.as_series(pandas, v, dtypes.get(k)) for k, v in columns})

    def to_dataset(self) -> Any:
        """The table as a Hugging Face `Dataset`. Given columns keep features such as `ClassLabel`.

        Example:
          train = ppvae.augment(dataset["train"], 50, with_inputs=True).to_dataset()
        """
        from ppvae_jax.tables.arrow import as_arrow  # Slow to import.

        return _imported("datasets").Dataset(as_arrow(self.columns, self._given.types))

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes the table.

        Args:
          path: It ends in .csv, .tsv, .xlsx, .jsonl, .parquet or .txt. "-" is standard output.
          force: Replace a file that is there, unless the examples were read from it.

        Example:
          made.save("train.xlsx")
        """
        arguments.check_flags(force=force)
        file = pathlib.Path(arguments.path("path", path))
        output.check(file, force, inputs=[self._given.path])
        rows = zip(*self._cells.values(), strict=True)
        output.write(rows, file, force, list(self._cells), types=self._given.types)


def shaped(
    examples: Any,
    table: Table,
    entries: Sequence[joining.Entry],
    confidences: Sequence[float],
    missing: Mapping[str, int],
    with_inputs: bool,
) -> Augmented:
    """In the form of the `examples`, which were read as `table`. `missing` has every label."""
    new = [entry for entry in entries if entry.source is None]
    values = frames.label_values(examples, table)
    cells = joining.columns_of(table, values, new, with_inputs)
    given = table._given.size * with_inputs
    sure = {entry.source: each for entry, each in zip(entries, confidences, strict=True)}
    every = [*map(sure.get, range(given)), *confidences[len(entries) - len(new) :]]
    joining.add_marks(cells, table, every, given)
    keys = {} if table._given.path else values  # A file's labels are text, as its `Table` has them.
    labels = [[keys.get(label, label) for label in entry.labels] for entry in entries]
    single = all(len(each) == 1 for each in labels) and not table._has_several
    return Augmented(
        {keys.get(label, label): own for label, own in joining.by_label(new, missing).items()},
        {name: list(map(value_of, own)) for name, own in cells.items()},
        {keys.get(label, label): lack for label, lack in missing.items() if lack > 0},
        ([entry.text for entry in entries], [each[0] for each in labels] if single else labels),
        cells,
        table._given,
        len(new),
    )


def _imported(name: str) -> Any:
    try:
        return __import__(name)
    except ImportError as error:
        raise UserError(f"This needs {name}: pip install {name}.") from error
