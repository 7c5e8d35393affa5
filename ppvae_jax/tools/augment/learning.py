"""From a labelled table to new rows: plug, and draft."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import Examples
from ppvae_jax.generation import scoring
from ppvae_jax.generation.rows import new_rows
from ppvae_jax.runtime import console, files
from ppvae_jax.storage.condition import Condition
from ppvae_jax.tables.joining import Entry
from ppvae_jax.tools.augment.journal import Journal
from ppvae_jax.training import checks, plugging

_MOST_UNLABELLED = 10_000  # Unlabelled texts that the gates read.


class TrainingData(NamedTuple):
    """All that new rows are learned from."""

    examples: Examples  # Distinct.
    descriptions: Mapping[str, str]
    unlabelled: list[str]
    neither: Sequence[str] = ()  # Texts that are known to have none of the labels.
    several: bool = False  # Whether a text may have several.

    @property
    def texts(self) -> list[str]:
        return list(itertools.chain(*self.examples.values(), self.unlabelled, self.neither))


class Learned(NamedTuple):
    """A condition for each label."""

    backbone: Backbone
    training: TrainingData
    conditions: dict[str, Condition]
    seed: int

    def write(
        self,
        counts: Mapping[str, int],
        deadline: float,
        workdir: epath.Path | None,
        taken: Sequence[str] = (),
        writer: str = "",
    ) -> list[Entry]:
        """So many rows, none of them `taken`. They gather in `workdir`, for a rerun to find."""
        backbone, training, conditions, seed = self
        asked = [*counts.items()]
        stamp = files.fingerprint(backbone.stored.manifest, writer, asked, training, seed)
        path = workdir and workdir / f"rows-{stamp}.jsonl"
        journal, names = Journal(path), list(conditions)
        if path:
            so_far = f"{len(journal.rows):,} are there already" if journal.rows else "as they come"
            console.note(f"The new rows gather in {path}, {so_far}.")
        rows, given = list(journal.rows), (backbone, conditions, counts, training.examples, seed)
        options: Any = dict(inputs=training.texts, several=training.several, deadline=deadline)
        with console.progress("new rows", sum(counts.values()), len(rows), foretell=True) as show:
            for new in new_rows(*given, taken=taken, earlier=journal.rows, **options):
                journal.add(new)
                rows += new
                show(len(rows), "")
        rows.sort(key=lambda row: row.place)
        return [Entry(row.text, tuple(names[k] for k in (row.place, *row.also))) for row in rows]

    def confidences(self, entries: Sequence[Entry]) -> list[float]:
        texts, labels = [entry.text for entry in entries], [entry.labels for entry in entries]
        return scoring.confidences(self.backbone, self.conditions, texts, labels)


def learn(backbone: Backbone, training: TrainingData, seed: int) -> Learned:
    """Given unlabelled texts, each plugin learns a second time, with those that it accepts."""
    examples, descriptions, unlabelled, neither, several = training
    conditions, reports = plugging.plug(backbone, examples, descriptions, seed, neither=neither)
    checks.warn(reports)
    spare = list(filter(plugging.is_usable, unlabelled))
    if spare := spare[:: 1 + len(spare) // _MOST_UNLABELLED]:
        own_KxN = scoring.accepted(
            backbone, [*conditions.values()], spare, np.zeros(len(conditions)), several
        )
        accepted = zip(conditions, own_KxN, strict=True)
        both = {n: [*examples[n], *itertools.compress(spare, own_N)] for n, own_N in accepted}
        conditions, _ = plugging.plug(backbone, both, descriptions, seed, neither=neither)
    return Learned(backbone, training, conditions, seed)
