"""The score stage: a row for each task and method, for real text, and for each of the sweep."""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath

from ppvae_jax.backbone.protocols import Summary
from ppvae_jax.data.examples import Examples, length_class
from ppvae_jax.evaluation import metrics
from ppvae_jax.evaluation.fluency import Fluency
from ppvae_jax.evaluation.judge import Judge
from ppvae_jax.experiment.inputs import Inputs
from ppvae_jax.experiment.plugins import variants
from ppvae_jax.experiment.samples import AllSamples, Samples
from ppvae_jax.runtime import console, files

Row = dict[str, Any]
Runs = Sequence[Mapping[str, Sequence[str]]]  # Each seed's sentences, by condition.


@dataclasses.dataclass(frozen=True)
class Scorer:
    """From sentences to the rows of results.json."""

    inputs: Inputs
    judges: Mapping[str, Judge]  # By task. One of lengths or of new conditions has none.
    training_text: Summary  # The backbone's, to tell which sentences and words are new.

    def row(self, task: str, runs: Runs) -> Row:
        """A task's scores, over those of its conditions that `runs` has."""
        conditions = [c for c in self.inputs.config.tasks[task].conditions if c in runs[0]]
        runs = [{c: list(map(self.training_text.words_of, run[c])) for c in run} for run in runs]
        verdicts = [{c: self.verdicts(task, run[c]) for c in conditions} for run in runs]
        figures = [
            {c: self.figures(run[c], np.array(said[c], str) == c) for c in conditions}
            for run, said in zip(runs, verdicts, strict=True)
        ]
        return {**metrics.summarise(figures), "confusion": metrics.confusion(verdicts)}

    def stamp(self, task: str) -> str:
        """Of all that a task's scores depend on, but for the sentences."""
        config, judge = self.inputs.config, self.judges.get(task)
        settings = config.tasks[task], config.fluency
        known = self.training_text.sentences, self.training_text.words
        return files.fingerprint(settings, judge and judge.params, known)

    def figures(self, sentences: Sequence[str], right_N: np.ndarray) -> metrics.Figures:
        figures = metrics.figures(sentences, right_N, self.training_text)
        if self._fluency:
            some = sentences[: self.inputs.config.fluency.sentences]
            figures["perplexity"] = self._fluency.perplexity(some)
        return figures

    def verdicts(self, task: str, sentences: Sequence[str]) -> list[str]:
        """The condition that each sentence meets. It is empty if nothing can tell."""
        if judge := self.judges.get(task):
            return [judge.conditions[i] for i in judge.classify(sentences)]
        spec = self.inputs.config.tasks[task]
        limits = spec.word_limits
        return [spec.conditions[length_class(s, limits)] for s in sentences] if limits else []

    @functools.cached_property
    def _fluency(self) -> Fluency | None:
        return Fluency(self.inputs.fluency_model) if self.inputs.fluency_model else None


def score_stage(
    scorer: Scorer, samples: AllSamples, real: Examples, earlier: epath.Path
) -> dict[str, list[Row]]:
    """`rows` and `sweep`. What the `earlier` results.json has with the same stamp is not redone."""
    config, known = scorer.inputs.config, _rows_by_stamp(earlier)

    def row(task: str, method: str, runs: Runs, **more: Any) -> Row:
        stamp = files.fingerprint(task, method, scorer.stamp(task), runs)
        figures = known.get(stamp) or scorer.row(task, runs)
        found = {"task": task, "method": method, **figures, **more, "stamp": stamp}
        return {**found, "checksum": files.fingerprint(found)}

    def generated(
        task: str, method: str, runs: Sequence[Mapping[str, Samples]], **more: Any
    ) -> Row:
        kls = [kl for run in runs for each in run.values() if (kl := each.kl()) is not None]
        texts = [{c: each.read() for c, each in run.items()} for run in runs]
        return row(task, method, texts, **more, **({"kl": float(np.mean(kls))} if kls else {}))

    rows, sweep = [], []
    with console.progress("scores", len(config.tasks)) as show:
        for i, (task, spec) in enumerate(config.tasks.items()):
            for method in config.methods:
                show(i, f"{task}, {method}")
                runs = [{c: run[c] for c in spec.conditions} for run in samples[method]]
                rows.append(generated(task, method, runs))
            if all(c in real for c in spec.conditions):
                rows.append(row(task, "real", [{c: real[c] for c in spec.conditions}]))
            if (swept := config.sweep.condition) in spec.conditions:
                for name, (_, setting, value) in variants(config).items():
                    runs = [{swept: run[name]} for run in samples["sweep"]]
                    sweep.append(generated(task, "ppvae", runs, setting=setting, value=value))
        show(len(config.tasks), "")
    return {"rows": rows, "sweep": sweep}


def _rows_by_stamp(results: epath.Path) -> dict[str, Row]:
    try:
        earlier = json.loads(results.read_text())
        rows = earlier["rows"] + earlier["sweep"]
        return {row["stamp"]: row for row in rows if row.pop("checksum") == files.fingerprint(row)}
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return {}
