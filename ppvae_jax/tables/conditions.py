"""The conditions that some tables give examples of."""

import collections
from collections.abc import Sequence

from ppvae_jax.errors import UserError
from ppvae_jax.tables.formats import STANDARD_INPUT, unpacked_name
from ppvae_jax.tables.labels import merged
from ppvae_jax.tables.table import Table


def examples_of(tables: Sequence[Table], name: str | None = None) -> dict[str, list[str]]:
    """A condition for each label, and one for each table without labels, named as its file is.

    A label may come in several tables. A file's name may not be another's, nor a label, since the
    two would merge by accident. With `name`, all the texts are one condition.
    """
    if name:
        return {name: [text for table in tables for text in table.texts]}
    groups = [(table, *group) for table in tables for group in _groups(table).items()]
    examples: dict[str, list[str]] = collections.defaultdict(list)
    first: dict[str, Table] = {}
    for label, (table, _, texts) in zip(merged(g[1] for g in groups), groups, strict=True):
        other = first.setdefault(label, table)
        if other is not table and not (any(table.labels or ()) and any(other.labels or ())):
            raise UserError(
                f"{other.name} and {table.name} would both be the condition {label!r}. Rename one, "
                "or plug each with a --name of its own. To join them, pass one --name for both."
            )
        examples[label] += texts
    return dict(examples)


def _groups(table: Table) -> dict[str, list[str]]:
    if groups := table.by_label():
        return groups
    if table.name == STANDARD_INPUT:
        raise UserError("Standard input has no labels. Name its condition with --name.")
    return {unpacked_name(table.name).stem: table.texts}
