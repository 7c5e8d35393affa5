"""The score stage: a row for each task and method, and one for real text if it is at hand."""

import contextlib
import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath

from ppvae_jax.backbone.summary import Summary
from ppvae_jax.data.examples import labelled, length_class
from ppvae_jax.evaluation import metrics
from ppvae_jax.evaluation.fluency import Fluency
from ppvae_jax.evaluation.judge import Judge
from ppvae_jax.experiment.inputs import Inputs
from ppvae_jax.runtime import console, files

SampleFiles = Mapping[str, Sequence[Mapping[str, epath.Path]]]  # By method, seed and condition.


@dataclasses.dataclass(frozen=True)
class Scorer:
    inputs: Inputs
    judges: Mapping[str, Judge]
    training_text: Summary

    def row(self, task: str, runs: Sequence[Mapping[str, Sequence[str]]]) -> dict[str, Any]:
        """A task's row, from each seed's sentences by condition."""
        conditions = self.inputs.config.tasks[task].conditions
        return metrics.summarise(
            [
                {c: self.figures(run[c], self._meets(task, c, run[c])) for c in conditions}
                for run in runs
            ]
        )

    def figures(self, sentences: Sequence[str], right_N: np.ndarray) -> metrics.Figures:
        figures = metrics.figures(sentences, right_N, self.training_text)
        if self._fluency:
            some = sentences[: self.inputs.config.fluency.sentences]
            figures["perplexity"] = self._fluency.perplexity(some)
        return figures

    def _meets(self, task: str, condition: str, sentences: Sequence[str]) -> np.ndarray:
        if judge := self.judges.get(task):
            return judge.classify(sentences) == judge.conditions.index(condition)
        spec = self.inputs.config.tasks[task]
        classes_N = np.array([length_class(s, spec.word_limits) for s in sentences])
        return classes_N == spec.conditions.index(condition)

    @functools.cached_property
    def _fluency(self) -> Fluency | None:
        return Fluency(self.inputs.language_model) if self.inputs.language_model else None


def score_stage(scorer: Scorer, samples: SampleFiles, earlier: epath.Path) -> dict[str, Any]:
    """The `rows` and their `stamp`, taken from the `earlier` results.json if that is current."""
    config, corpus = scorer.inputs.config, scorer.inputs.corpus
    paths = [path for seeds in samples.values() for paths in seeds for path in paths.values()]
    stamp = files.fingerprint(
        [files.fingerprint(path.read_text()) for path in paths],
        [judge.params for judge in scorer.judges.values()],
        scorer.training_text,
        (config.methods, config.tasks, config.fluency, corpus and corpus.fingerprint),
    )
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        if (results := json.loads(earlier.read_text()))["stamp"] == stamp:
            return {"rows": results["rows"], "stamp": stamp}
    return {"rows": _rows(scorer, samples), "stamp": stamp}


def _rows(scorer: Scorer, samples: SampleFiles) -> list[Any]:
    config, corpus = scorer.inputs.config, scorer.inputs.corpus
    real = labelled(corpus, config.tasks, config.samples) if corpus else {}
    rows = []
    with console.progress("scores", len(config.tasks)) as show:
        for i, (task, spec) in enumerate(config.tasks.items()):
            for method, seeds in samples.items():
                show(i, f"{task}, {method}")
                runs = [{c: read(paths[c]) for c in spec.conditions} for paths in seeds]
                rows.append({"task": task, "method": method, **scorer.row(task, runs)})
            if all(real.get(c) for c in spec.conditions):
                rows.append({"task": task, "method": "real", **scorer.row(task, [real])})
        show(len(config.tasks), "")
    return rows


def read(path: epath.Path) -> list[str]:
    return path.read_text().splitlines()
