"""The score stage: a row for each task and method, and one for real text if it is at hand."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from ppvae_jax.data.examples import labelled, length_class
from ppvae_jax.evaluation import metrics
from ppvae_jax.evaluation.judge import Judge
from ppvae_jax.experiment.inputs import Inputs

SampleFiles = Mapping[str, Sequence[Mapping[str, epath.Path]]]  # By method, seed and condition.


def score_stage(
    inputs: Inputs, judges: Mapping[str, Judge], samples: SampleFiles
) -> list[dict[str, Any]]:
    config, corpus = inputs.config, inputs.corpus
    real = labelled(corpus, config.tasks, config.samples) if corpus else {}
    known = np.sort(metrics.hashes(row.text for row in corpus.read("train"))) if corpus else None

    def score(name: str, sentences: Sequence[str], task: str) -> metrics.Figures:
        right_N = np.array(_classifier(config.tasks[task], judges.get(task))(sentences)) == name
        return metrics.figures(sentences, right_N, known)

    rows = []
    for task, spec in config.tasks.items():
        for method, seeds in samples.items():
            runs = [{c: score(c, read(paths[c]), task) for c in spec.conditions} for paths in seeds]
            rows.append({"task": task, "method": method, **metrics.summarise(runs)})
        if all(real.get(c) for c in spec.conditions):
            runs = [{c: score(c, real[c], task) for c in spec.conditions}]
            rows.append({"task": task, "method": "real", **metrics.summarise(runs)})
    return rows


def read(path: epath.Path) -> list[str]:
    return path.read_text().splitlines()


def _classifier(task: ConfigDict, judge: Judge | None) -> Callable[[Sequence[str]], list[str]]:
    if judge:
        return lambda sentences: [judge.conditions[i] for i in judge.classify(sentences)]
    return lambda sentences: [task.conditions[length_class(s, task.word_limits)] for s in sentences]
