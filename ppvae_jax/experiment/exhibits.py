"""What the report shows beside the scores. All of it is of the first seed."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppvae_jax.experiment.draw import Draw
from ppvae_jax.experiment.samples import AllSamples
from ppvae_jax.experiment.scores import Scorer
from ppvae_jax.runtime import curves

MOST_SHOWN = 12  # Conditions of a task: its first so many.
_FIRST, _REJECTED = 8, 3  # Sentences shown for each condition and method.
_SEARCHED = 1_000  # Of a condition's first, for ones that the judge rejects.
_CORPUS_POINTS, _POINTS = 2_000, 200


class Passage(NamedTuple):
    """Sentences of one method and one condition."""

    first: Sequence[str]
    rejected: Sequence[tuple[str, str]]  # Each with the condition that the judge gave it.


class Latents(NamedTuple):
    corpus_NxZ: np.ndarray
    real: bool  # Whether those are of the corpus, or of sentences that the backbone made up.
    examples: Mapping[str, np.ndarray]  # By condition,
    samples: Mapping[str, np.ndarray]  # as are these, which are encoded again,
    method: str  # and of this method.


class Exhibits(NamedTuple):
    passages: Mapping[str, Mapping[str, Passage]]  # By method and condition.
    latents: Latents
    curves: Mapping[str, Sequence[curves.Points]]  # By what was trained, and by its turn.


def exhibits(draw: Draw, samples: AllSamples, scorer: Scorer, kept: str, stamp: str) -> Exhibits:
    """`kept` is the method whose samples are mapped, and `stamp` the backbone's."""
    passages = {
        method: {
            name: _passage(scorer, task, name, samples[method][0][name].read())
            for task, spec in draw.config.tasks.items()
            for name in spec.conditions[:MOST_SHOWN]
        }
        for method in draw.config.methods
    }
    return Exhibits(passages, _latents(draw, samples, kept), _curves(draw, samples, stamp))


def _curves(draw: Draw, samples: AllSamples, stamp: str) -> dict[str, list[curves.Points]]:
    """Of each model that was trained in this workdir, by its folder's name without the stamp."""
    folders = [draw.context.within(f"backbone-{stamp}").folder]
    for runs in samples.values():
        folders += list(dict.fromkeys(each.training for each in runs[0].values()))[:MOST_SHOWN]
    found = {f.name.rpartition("-")[0]: curves.read_all(f) for f in folders if f}
    return {name: points for name, points in found.items() if points}


def _passage(scorer: Scorer, task: str, name: str, sentences: list[str]) -> Passage:
    some = sentences[:_SEARCHED]
    verdicts = zip(some, scorer.verdicts(task, some), strict=False)  # Without a judge, none.
    wrong = [(sentence, verdict) for sentence, verdict in verdicts if verdict != name]
    return Passage(some[:_FIRST], list(dict.fromkeys(wrong))[:_REJECTED])


def _latents(draw: Draw, samples: AllSamples, kept: str) -> Latents:
    backbone = draw.backbone
    corpus_NxZ = backbone.summary.pool_PxZ[:_CORPUS_POINTS]
    if draw.corpus:
        rows = itertools.islice(draw.corpus.read("dev"), _CORPUS_POINTS)
        corpus_NxZ = backbone.encode([row.text for row in rows])
    names = [name for task in draw.config.tasks.values() for name in task.conditions[:MOST_SHOWN]]
    return Latents(
        np.asarray(corpus_NxZ),
        bool(draw.corpus),
        {name: draw.latents[name][:_POINTS] for name in names},
        {name: backbone.encode(samples[kept][0][name].read()[:_POINTS]) for name in names},
        kept,
    )
