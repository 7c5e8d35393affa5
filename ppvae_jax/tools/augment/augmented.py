"""What `augment` returns: a table, which converts to each kind that `augment` takes."""

import dataclasses
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

from ppvae_jax import arguments
from ppvae_jax.errors import UserError
from ppvae_jax.tables import frames, joining, output
from ppvae_jax.tables.table import Table


@dataclasses.dataclass(frozen=True)
class Augmented:
    """What `augment` made.

    Attributes:
      texts: The new texts, by label. One with several labels is under each. A label may have fewer
        than were asked for.
      columns: The table, by column: the texts and the labels, named and written as they were given,
        then `generated` and `confidence`. `with_inputs` adds the given rows and their columns.
      missing: How many rows each label that fell short still lacks.
    """

    texts: dict[Any, list[str]]
    columns: dict[str, list[Any]] = dataclasses.field(repr=False)
    missing: dict[Any, int]
    _lists: tuple[list[str], list[Any]] = dataclasses.field(repr=False)
    _features: dict[str, Any] = dataclasses.field(repr=False)  # Of a given `Dataset`.

    def to_lists(self) -> tuple[list[str], list[Any]]:
        """The table's texts, and each one's label, or its list of labels.

        Example:
          texts, labels = made.to_lists()
        """
        return list(self._lists[0]), list(self._lists[1])

    def to_pandas(self) -> Any:
        """The table as a DataFrame.

        Example:
          sure = made.to_pandas().query("confidence > 0.9")
        """
        return _imported("pandas").DataFrame(self.columns)

    def to_dataset(self) -> Any:
        """The table as a Hugging Face `Dataset`. Given columns keep features such as `ClassLabel`.

        Example:
          train = ppvae.augment(dataset["train"], 50, with_inputs=True).to_dataset()
        """
        dataset = _imported("datasets").Dataset.from_dict(self.columns)
        features = dataset.features.copy()
        features.update({name: self._features[name] for name in features if name in self._features})
        return dataset.cast(features)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes the table.

        Args:
          path: It ends in .csv, .tsv, .xlsx, .jsonl, .parquet or .txt. "-" is standard output.
          force: Replace a file that is there.

        Example:
          made.save("train.xlsx")
        """
        arguments.check_flags(force=force)
        rows = zip(*self.columns.values(), strict=True)
        output.write(rows, pathlib.Path(arguments.path("path", path)), force, list(self.columns))


def shaped(
    examples: Any,
    table: Table,
    entries: Sequence[joining.Entry],
    confidences: Sequence[float],
    missing: Mapping[str, int],
) -> Augmented:
    """In the form of the `examples`, which were read as `table`. `missing` has every label."""
    new = [entry for entry in entries if entry.source is None]
    values, with_inputs = frames.label_values(examples, table), len(new) < len(entries)
    # A file's labels are text, unless the new rows must match the given ones.
    keys = {} if isinstance(examples, Table) else values
    labels = [[keys.get(label, label) for label in entry.labels] for entry in entries]
    single = all(len(each) == 1 for each in labels) and not table._has_several
    return Augmented(
        {keys.get(label, label): own for label, own in joining.by_label(new, missing).items()},
        joining.columns_of(
            table, values if with_inputs else keys, entries, confidences, with_inputs
        ),
        {keys.get(label, label): lack for label, lack in missing.items() if lack > 0},
        ([entry.text for entry in entries], [each[0] for each in labels] if single else labels),
        frames.features_of(examples),
    )


def _imported(name: str) -> Any:
    try:
        return __import__(name)
    except ImportError as error:
        raise UserError(f"This needs {name}: pip install {name}.") from error
