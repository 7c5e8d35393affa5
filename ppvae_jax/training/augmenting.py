"""From a labelled table to new rows and a verdict on them: plug, draft, and hold some rows out."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from etils import epath

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import Examples
from ppvae_jax.data.words import sentence_of
from ppvae_jax.generation.augmenting import new_rows
from ppvae_jax.runtime import console, files
from ppvae_jax.storage.journal import Journal
from ppvae_jax.training import plugging

_HELD_OUT, _MOST_HELD_OUT = 0.2, 1_000


class Lessons(NamedTuple):
    """All that new rows are learned from."""

    examples: Examples  # Distinct.
    descriptions: Mapping[str, str]
    unlabelled: list[str]

    @property
    def texts(self) -> list[str]:
        return list(itertools.chain(*self.examples.values(), self.unlabelled))

    def split(self, seed: int) -> tuple["Lessons", Examples]:
        """The rest, and a fifth of each label's rows, which the rest has in no form."""
        share = min(_HELD_OUT, _MOST_HELD_OUT / max(1, sum(map(len, self.examples.values()))))
        rng, held_out = np.random.default_rng(seed), {}
        for label, texts in self.examples.items():
            held_out[label] = [
                texts[i] for i in rng.permutation(len(texts))[: int(share * len(texts))]
            ]
        hidden = set(map(sentence_of, itertools.chain(*held_out.values())))

        def rest(texts: list[str]) -> list[str]:
            return [text for text in texts if sentence_of(text) not in hidden]

        # A label whose every row is also held out of another keeps them.
        known = {label: rest(texts) or texts for label, texts in self.examples.items()}
        return Lessons(known, self.descriptions, rest(self.unlabelled)), held_out

    def some(self, seed: int) -> "Lessons":
        """Of the few labels that a small trial has time for."""
        names = [name for name, texts in self.examples.items() if len(texts) * _HELD_OUT >= 1]
        chosen = np.random.default_rng(seed).permutation(len(names))[: tuning.TRIAL_LABELS]
        # Unlabelled texts are also of the labels that are left out, which no gate would know.
        unlabelled = self.unlabelled if len(chosen) == len(self.examples) else []
        examples = {names[i]: self.examples[names[i]] for i in sorted(chosen)}
        return Lessons(examples, self.descriptions, unlabelled)


def write(
    backbone: Backbone,
    lessons: Lessons,
    count: int,
    seed: int,
    deadline: float = math.inf,
    workdir: epath.Path | None = None,
    also_avoided: Sequence[str] = (),
) -> Examples:
    """New texts for each label. They gather in `workdir`, where the same call finds them again."""
    stamp = files.fingerprint(
        backbone.stored.manifest, list(lessons.examples.items()), *lessons[1:], count, seed
    )
    path = workdir and workdir / f"rows-{stamp}.jsonl"
    journal = Journal(path)
    if path:
        so_far = f"{len(journal.rows):,} are there already" if journal.rows else "as they come"
        console.note(f"The new rows gather in {path}, {so_far}.")
    plugins, claimed = plugging.self_train(backbone, *lessons, seed)
    inputs = [*lessons.texts, *also_avoided]
    rows = new_rows(backbone, plugins, claimed, inputs, count, seed, journal, deadline)
    return {label: [row.text for row in each] for label, each in rows.items()}
