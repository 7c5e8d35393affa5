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
from ppvae_jax.tables.table import Table


@dataclasses.dataclass(init=False)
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

    def __init__(
        self,
        table: Table,
        entries: Sequence[joining.Entry],
        confidences: Sequence[float],
        counts: Mapping[str, int],
        with_inputs: bool,
    ):
        """In the form of the given `table`. New `entries` come last."""
        self._table, self._entries = table, entries
        self._new = [entry for entry in entries if entry.source is None]
        # A file's labels are text.
        self._keys = {} if table._given.path else joining.label_values(table)
        made = joining.by_label(self._new, counts)
        lacks = {label: count - len(made[label]) for label, count in counts.items()}
        self.texts = {self._key(label): own for label, own in made.items()}
        self.missing = {self._key(label): lack for label, lack in lacks.items() if lack > 0}

        self._cells = joining.columns_of(table, self._new, with_inputs)  # With formats.
        given = table._given.size if with_inputs else 0
        sure = {entry.source: each for entry, each in zip(entries, confidences, strict=True)}
        every = [*map(sure.get, range(given)), *confidences[len(entries) - len(self._new) :]]
        joining.add_marks(self._cells, table, every, given)
        self.columns = {name: list(map(value_of, own)) for name, own in self._cells.items()}

    def to_lists(self) -> tuple[list[str], list[Any]]:
        """The table's labelled texts, and each one's label, or its list of labels.

        Example:
          texts, labels = made.to_lists()
        """
        texts = [entry.text for entry in self._entries]
        labels = [list(map(self._key, entry.labels)) for entry in self._entries]
        single = all(len(each) == 1 for each in labels) and not self._table._has_several
        return texts, [each[0] for each in labels] if single else labels

    def to_pandas(self) -> Any:
        """The table as a DataFrame.

        Example:
          sure = made.to_pandas().query("confidence > 0.9")
        """
        pandas, types = _imported("pandas"), self._table._given.types
        dtypes = types if isinstance(types, dict) else {}
        columns = self.columns.items()
        return pandas.DataFrame({k: frames.as_series(pandas, v, dtypes.get(k)) for k, v in columns})

    def to_dataset(self) -> Any:
        """The table as a Hugging Face `Dataset`. Given columns keep features such as `ClassLabel`.

        Example:
          train = ppvae.augment(dataset["train"], 50, with_inputs=True).to_dataset()
        """
        from ppvae_jax.tables.arrow import as_arrow  # Slow to import.

        return _imported("datasets").Dataset(as_arrow(self.columns, self._table._given.types))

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
        output.check(file, force, inputs=[self._table._given.path])
        rows = zip(*self._cells.values(), strict=True)
        output.write(rows, file, force, list(self._cells), types=self._table._given.types)

    def _key(self, label: str) -> Any:
        return self._keys.get(label, label)


def _imported(name: str) -> Any:
    try:
        return __import__(name)
    except ImportError as error:
        raise UserError(f"This needs {name}: pip install {name}.") from error
