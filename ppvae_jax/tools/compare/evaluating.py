"""`ppvae_jax.evaluate`."""

from collections.abc import Sequence
from typing import Any

from ppvae_jax.backbone.published import bert, hub
from ppvae_jax.errors import UserError, check_types
from ppvae_jax.runtime import console
from ppvae_jax.runtime.mesh import make_mesh
from ppvae_jax.tables import frames, joining
from ppvae_jax.tables.joining import Entry
from ppvae_jax.tables.labels import spellings
from ppvae_jax.tables.table import Table
from ppvae_jax.tools.augment.augmented import Augmented
from ppvae_jax.tools.compare.comparison import compare, words_in
from ppvae_jax.tools.compare.usefulness import Groups, flat, measure
from ppvae_jax.tools.pretrain import language

_ALL = "all"  # The one label of rows that have none.


def evaluate(
    rows: Any,
    real: Any,
    *,
    test: Any = None,
    encoder: str | None = None,
    text_column: str | int | None = None,
    label_column: str | int | None = None,
) -> dict[str, Any]:
    """Measures generated rows beside real ones, label by label. It cannot tell if they make sense.

    Args:
      rows: What `augment` returned, a `Table`, a DataFrame, a `Dataset`, or a dict of texts by
        label. If it has a column `generated`, only the rows that are true there count.
      real: Any of the last four, with the same labels. Its generated rows do not count.
      test: Likewise: other real rows, on which to see whether the new ones help a classifier.
      encoder: For `test`, another sentence encoder, by its Hub name or folder.
      text_column: For a DataFrame or a `Dataset` whose columns are unclear: as `read_table`'s,
      label_column: and likewise.

    Returns:
      The figures that docs/guide.md describes. Each of its `labels` has reasons to `look` at it.

    Example:
      figures = ppvae.evaluate(ppvae.read_table("new.csv"), ppvae.read_table("intents.csv"))
      print(figures["on_label"], [name for name, row in figures["labels"].items() if row["look"]])
    """
    check_types(str | None, encoder=encoder)
    if encoder and test is None:
        raise UserError("The encoder serves only the test. Give test rows, or leave it out.")
    theirs = frames.table_of("real", real, text_column, label_column)
    if isinstance(rows, Augmented):  # Its keys are the values of the labels.
        ours = frames.table_of("rows", joining.relabelled(rows.texts, theirs))
    else:
        ours = frames.table_of("rows", rows, text_column, label_column)
    given, new = joining.entries_of(theirs, generated=False), joining.generated(ours)
    if not (new and given):
        raise UserError(f"{theirs.name if new else ours.name} has no rows to measure.")
    tried = None if test is None else frames.table_of("test", test, text_column, label_column)
    known = joining.by_label(given)
    made = joining.by_label(_respelled(new, known))
    if made and known:
        figures = compare(made, known)
    else:
        figures = compare({_ALL: [entry.text for entry in new]}, {_ALL: [e.text for e in given]})
    return figures if tried is None else figures | {"test": _test(known, made, tried, encoder)}


def _test(real: Groups, new: Groups, table: Table, encoder: str | None) -> dict[str, Any]:
    """Leaves out rows that a classifier would know by heart, and those that neither can know."""
    if sum(map(bool, real.values())) < 2 or not new:
        raise UserError("A test takes new rows with labels, and real rows of two labels or more.")
    labels = {**real, **new}
    training = flat(real)[0] + flat(new)[0]
    seen = set(map(words_in, training))
    rows = _respelled(joining.entries_of(table), labels)
    fitting = [row for row in rows if labels.keys() & row.labels]
    fair = [row for row in fitting if words_in(row.text) not in seen]
    unknown = sorted({label for row in rows for label in row.labels} - labels.keys())
    left_out = {"other_label": len(table.texts) - len(fitting), "seen": len(fitting) - len(fair)}
    why = f"{left_out['seen']:,} that the real or the new rows have too, and "
    why += f"{left_out['other_label']:,} with none of those rows' labels"
    if unknown:
        why += f", but others such as {', '.join(map(repr, unknown[:3]))}"
    if not fair:
        raise UserError(f"{table.name} has no row to test on: {why}.")
    if any(left_out.values()):
        console.note(f"Some test rows are left out: {why}.")
    encoder = encoder or language.encoder_for(training) or hub.MINILM
    found = measure(real, new, fair, bert.Embedder.named(encoder, make_mesh()))
    return {**found, "rows": len(fair), "left_out": left_out, "unknown_labels": unknown}


def _respelled(entries: Sequence[Entry], known: Groups) -> list[Entry]:
    """With each label that differs from a known one only in case or form, as that one."""
    common = spellings([*known, *joining.by_label(entries)])
    as_known = {common[name]: name for name in known}
    spelled = {x: x if x in known else as_known.get(each, each) for x, each in common.items()}
    return [row._replace(labels=tuple(spelled[name] for name in row.labels)) for row in entries]
