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
from ppvae_jax.plugins.gated import GatedPlugin
from ppvae_jax.runtime import console, files
from ppvae_jax.tables.joining import Entry
from ppvae_jax.tools.augment.journal import Journal
from ppvae_jax.training import checks, plugging

_MOST_CLAIMED = 10_000  # Unlabelled texts that the gates read.


class Lessons(NamedTuple):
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
    """A plugin for each label."""

    backbone: Backbone
    lessons: Lessons
    plugins: dict[str, GatedPlugin]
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
        backbone, lessons, plugins, seed = self
        stamp = files.fingerprint(
            backbone.stored.manifest, writer, [*counts.items()], lessons, seed
        )
        path = workdir and workdir / f"rows-{stamp}.jsonl"
        journal, names = Journal(path), list(plugins)
        if path:
            so_far = f"{len(journal.rows):,} are there already" if journal.rows else "as they come"
            console.note(f"The new rows gather in {path}, {so_far}.")
        rows, (examples, *_, several) = list(journal.rows), lessons
        options: Any = dict(
            inputs=lessons.texts,
            taken=taken,
            earlier=journal.rows,
            several=several,
            deadline=deadline,
        )
        with console.progress("new rows", sum(counts.values()), len(rows), foretell=True) as show:
            for new in new_rows(backbone, plugins, counts, examples, seed, **options):
                journal.add(new)
                rows += new
                show(len(rows), "")
        rows.sort(key=lambda row: row.place)
        return [Entry(row.text, tuple(names[k] for k in (row.place, *row.also))) for row in rows]

    def confidences(self, entries: Sequence[Entry]) -> list[float]:
        texts, labels = [entry.text for entry in entries], [entry.labels for entry in entries]
        return scoring.confidences(self.backbone, self.plugins, texts, labels)


def learn(backbone: Backbone, lessons: Lessons, seed: int) -> Learned:
    """Given unlabelled texts, the plugins learn a second time, each with those that it claims."""
    examples, descriptions, unlabelled, neither, several = lessons
    plugins, reports = plugging.plug(backbone, examples, descriptions, seed, neither=neither)
    checks.warn(reports)
    spare = list(filter(plugging.is_usable, unlabelled))
    if spare := spare[:: 1 + len(spare) // _MOST_CLAIMED]:
        own_KxN = scoring.claims(
            backbone, [*plugins.values()], spare, np.zeros(len(plugins)), several
        )
        claimed = zip(plugins, own_KxN, strict=True)
        both = {n: [*examples[n], *itertools.compress(spare, own_N)] for n, own_N in claimed}
        plugins, _ = plugging.plug(backbone, both, descriptions, seed, neither=neither)
    return Learned(backbone, lessons, plugins, seed)
