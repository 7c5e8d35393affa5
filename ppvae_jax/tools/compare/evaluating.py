"""`ppvae_jax.evaluate`."""

from typing import Any

from ppvae_jax.errors import UserError
from ppvae_jax.tables import frames, joining
from ppvae_jax.tables.labels import merged
from ppvae_jax.tools.augment.augmented import Augmented
from ppvae_jax.tools.compare.comparison import compare

_ALL = "all"  # The one label of rows that have none.


def evaluate(
    rows: Any,
    real: Any,
    *,
    text_column: str | int | None = None,
    label_column: str | int | None = None,
) -> dict[str, Any]:
    """Measures generated rows beside real ones, label by label. It cannot tell if they make sense.

    Args:
      rows: What `augment` returned, a `Table`, a DataFrame, a `Dataset`, or a dict of texts by
        label. If it has a column `generated`, only the rows that are true there count.
      real: Any of the last four, with the same labels.
      text_column: For a DataFrame or a `Dataset` whose columns are unclear: as `read_table`'s,
      label_column: and likewise.

    Returns:
      The figures that docs/guide.md describes. Each of its `labels` has reasons to `look` at it.

    Example:
      figures = ppvae.evaluate(ppvae.read_table("new.csv"), ppvae.read_table("intents.csv"))
      print(figures["on_label"], [name for name, row in figures["labels"].items() if row["look"]])
    """
    columns = dict(text_column=text_column, label_column=label_column)
    theirs = frames.table_of("real", real, **columns)
    if isinstance(rows, Augmented):  # Its keys are the values of the labels.
        named = {str(value): label for label, value in frames.label_values(real, theirs).items()}
        ours = frames.table_of("rows", {named.get(str(k), k): v for k, v in rows.texts.items()})
    else:
        ours = frames.table_of("rows", rows, **columns)
    if not ((new := joining.generated(ours)) and theirs.texts):
        raise UserError(f"{theirs.name if new else ours.name} has no rows to measure.")
    made, known = list(joining.by_label(new)), theirs.by_label()
    if not (made and known):
        return compare({_ALL: [entry.text for entry in new]}, {_ALL: theirs.texts})
    alike = zip(made, merged([*known, *made])[len(known) :], strict=True)
    spelled = {name: name if name in known else other for name, other in alike}
    new = [entry._replace(labels=tuple(map(spelled.__getitem__, entry.labels))) for entry in new]
    return compare(joining.by_label(new), known)
