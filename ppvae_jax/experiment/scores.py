"""The score stage: a row for each task and method, and one for real text if it is at hand."""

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

    def stamp(self, task: str) -> str:
        """Of all that a task's scores depend on, but for the sentences."""
        config, judge = self.inputs.config, self.judges.get(task)
        settings = config.tasks[task], config.fluency
        return files.fingerprint(settings, judge and judge.params, self.training_text)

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


def score_stage(scorer: Scorer, samples: SampleFiles, earlier: epath.Path) -> list[dict[str, Any]]:
    """The rows. Those that the `earlier` results.json has with the same stamp are not redone."""
    config, corpus = scorer.inputs.config, scorer.inputs.corpus
    real = labelled(corpus, config.tasks, config.samples) if corpus else {}
    known, rows = _rows_by_stamp(earlier), []
    cells = [(task, method) for task in config.tasks for method in (*samples, "real")]
    with console.progress("scores", len(cells)) as show:
        for i, (task, method) in enumerate(cells):
            show(i, f"{task}, {method}")
            conditions = config.tasks[task].conditions
            if method != "real":
                runs = [{c: read(paths[c]) for c in conditions} for paths in samples[method]]
            elif all(real.get(c) for c in conditions):
                runs = [{c: real[c] for c in conditions}]
            else:
                continue
            stamp = files.fingerprint(task, method, scorer.stamp(task), runs)
            row = known.get(stamp) or scorer.row(task, runs)
            rows.append({"task": task, "method": method, **row, "stamp": stamp})
        show(len(cells), "")
    return rows


def _rows_by_stamp(results: epath.Path) -> dict[str, dict[str, Any]]:
    try:
        return {row["stamp"]: row for row in json.loads(results.read_text())["rows"]}
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}


def read(path: epath.Path) -> list[str]:
    return path.read_text().splitlines()
