"""The score stage: a row for each task and method, and one for real text if it is at hand."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath

from ppvae_jax.data.examples import labelled, length_class
from ppvae_jax.evaluation import metrics
from ppvae_jax.evaluation.fluency import Fluency
from ppvae_jax.evaluation.judge import Judge
from ppvae_jax.experiment.inputs import Inputs
from ppvae_jax.runtime import console, files

SampleFiles = Mapping[str, Sequence[Mapping[str, epath.Path]]]  # By method, seed and condition.


def score_stage(
    inputs: Inputs, judges: Mapping[str, Judge], samples: SampleFiles, earlier: epath.Path
) -> dict[str, Any]:
    """The `rows` and their `stamp`, taken from the `earlier` results.json if that is current."""
    config, corpus = inputs.config, inputs.corpus
    paths = [path for seeds in samples.values() for paths in seeds for path in paths.values()]
    stamp = files.fingerprint(
        [files.fingerprint(path.read_text()) for path in paths],
        [judge.params for judge in judges.values()],
        (config.methods, config.tasks, config.fluency, corpus and corpus.fingerprint),
    )
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        if (results := json.loads(earlier.read_text()))["stamp"] == stamp:
            return {"rows": results["rows"], "stamp": stamp}
    return {"rows": _rows(inputs, judges, samples), "stamp": stamp}


def _rows(inputs: Inputs, judges: Mapping[str, Judge], samples: SampleFiles) -> list[Any]:
    config, corpus = inputs.config, inputs.corpus
    real = labelled(corpus, config.tasks, config.samples) if corpus else {}
    known = np.sort(metrics.hashes(row.text for row in corpus.read("train"))) if corpus else None
    fluency = Fluency(inputs.language_model) if inputs.language_model else None

    def score(task: str, condition: str, sentences: Sequence[str]) -> metrics.Figures:
        spec = config.tasks[task]
        if task in judges:
            right_N = judges[task].classify(sentences) == judges[task].conditions.index(condition)
        else:
            classes = np.array([length_class(s, spec.word_limits) for s in sentences])
            right_N = classes == spec.conditions.index(condition)
        figures = metrics.figures(sentences, right_N, known)
        if fluency:
            figures["perplexity"] = fluency.perplexity(sentences[: config.fluency.sentences])
        return figures

    rows = []
    with console.progress("scores", len(config.tasks)) as show:
        for i, (task, spec) in enumerate(config.tasks.items()):
            for method, seeds in samples.items():
                show(i, f"{task}, {method}")
                runs = [{c: score(task, c, read(s[c])) for c in spec.conditions} for s in seeds]
                rows.append({"task": task, "method": method, **metrics.summarise(runs)})
            if all(real.get(c) for c in spec.conditions):
                runs = [{c: score(task, c, real[c]) for c in spec.conditions}]
                rows.append({"task": task, "method": "real", **metrics.summarise(runs)})
        show(len(config.tasks), "")
    return rows


def read(path: epath.Path) -> list[str]:
    return path.read_text().splitlines()
