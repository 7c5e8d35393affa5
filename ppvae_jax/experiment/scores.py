"""The stages that measure: a judge for each task that can have one, then the rows of scores."""

import dataclasses
import functools
import itertools
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from ppvae_jax.arguments import grouped, path
from ppvae_jax.backbone.protocols import Summary
from ppvae_jax.config import load
from ppvae_jax.data import shipped
from ppvae_jax.data.examples import Examples, length_class
from ppvae_jax.data.files import read_lines
from ppvae_jax.data.words import sentence_key
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import metrics
from ppvae_jax.evaluation.fluency import Fluency
from ppvae_jax.evaluation.judge import Judge, held_out_keys, train_judge
from ppvae_jax.experiment.inputs import Inputs, gather
from ppvae_jax.experiment.trials import Trials, variants
from ppvae_jax.runtime import console, files
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.runtime.mesh import make_mesh
from ppvae_jax.storage.store import Store

Row = dict[str, Any]
Runs = Sequence[Mapping[str, Sequence[str]]]  # Each seed's sentences, by condition.


def judge_stage(inputs: Inputs, store: Store, context: RunContext) -> dict[str, Judge]:
    """Each judged task's judge, which is also saved in `store`.

    It is the restored model's if there is no corpus, or if training would give the same one.
    """
    corpus, source, settings = inputs.corpus, inputs.judge_source, inputs.config.judge
    held_out = held_out_keys(corpus) if corpus and inputs.judged_tasks else set()
    # Examples that are held out anyway stay out of the stamp, so one judge serves any draw.
    also_unseen = _example_keys(inputs) - held_out

    for task in inputs.judged_tasks:
        offered = source.metadata("judges", task).get("stamp", "") if source else ""
        stamp = offered  # With no corpus, no other judge can be had.
        if corpus:
            stamp = files.fingerprint(corpus.fingerprint, settings, sorted(also_unseen))
        if store.metadata("judges", task).get("stamp") == stamp:
            continue
        if source and offered == stamp:
            judge = Judge.load(source, task)
        else:
            assert corpus
            place = context.within(f"judge-{stamp}")
            judge = train_judge(corpus, held_out | also_unseen, settings, place)
        judge.save(store, task, stamp)
    return {task: Judge.load(store, task) for task in inputs.judged_tasks}


def _example_keys(inputs: Inputs) -> set[str]:
    """What a judge must not train on: this run's examples, and the shipped ones for later runs."""
    paths = shipped.examples_folder(inputs.config.data.name).glob("*.txt")
    own = (sentences for examples in inputs.examples.values() for sentences in examples.values())
    return set(map(sentence_key, itertools.chain(*own, *map(read_lines, paths))))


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
    scorer: Scorer, trials: Trials, real: Examples, earlier: epath.Path
) -> dict[str, list[Row]]:
    """`rows` and `sweep`. What the `earlier` results.json has with the same stamp is not redone."""
    config = scorer.inputs.config
    known = _rows_by_stamp(earlier)
    text = files.fingerprint(scorer.training_text.sentences, scorer.training_text.words)

    def row(task: str, method: str, runs: Runs, kl: Row, **variant: Any) -> Row:
        names = {"task": task, "method": method, **variant}
        judge = scorer.judges.get(task)
        measure = config.tasks[task], config.fluency, judge and judge.params, text
        stamp = files.fingerprint(names, measure, runs)
        found = {**names, **(known.get(stamp) or scorer.row(task, runs)), **kl, "stamp": stamp}
        return {**found, "checksum": files.fingerprint(found)}

    def mean_kl(method: str, names: Sequence[str]) -> Row:
        kls = [trial.kl(name) for trial in trials[method] for name in names]
        found = [kl for kl in kls if kl is not None]
        return {"kl": float(np.mean(found))} if found else {}

    rows, sweep = [], []
    with console.progress("scores", len(config.tasks)) as show:
        for i, (task, spec) in enumerate(config.tasks.items()):
            for method in config.methods:
                show(i, f"{task}, {method}")
                runs = [{c: trial.samples(c) for c in spec.conditions} for trial in trials[method]]
                rows.append(row(task, method, runs, mean_kl(method, spec.conditions)))
            if all(c in real for c in spec.conditions):
                rows.append(row(task, "real", [{c: real[c] for c in spec.conditions}], kl={}))
            for name, (swept, setting, value) in variants(config).items():
                if swept in spec.conditions:
                    runs = [{swept: trial.samples(name)} for trial in trials["sweep"]]
                    kl = mean_kl("sweep", [name])
                    sweep.append(row(task, "ppvae", runs, kl, setting=setting, value=value))
        show(len(config.tasks), "")
    return {"rows": rows, "sweep": sweep}


def _rows_by_stamp(results: epath.Path) -> dict[str, Row]:
    try:
        earlier = json.loads(results.read_text())
        rows = earlier["rows"] + earlier["sweep"]
        return {row["stamp"]: row for row in rows if row.pop("checksum") == files.fingerprint(row)}
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        return {}


def score_samples(
    samples: Mapping[str, Iterable[str]],
    config: ConfigDict | str | os.PathLike[str] = "configs/yelp.py",
) -> dict[str, dict[str, Any]]:
    """Scores texts just as the main job scores its own.

    Args:
      samples: Each condition's texts, by its name. Distinct-n falls as their number grows.
      config: A config or its file. It has the tasks, and `backbone.restore` names the model whose
        judges and training text are used.

    Returns:
      For each task that has samples, a row as in results.json: `accuracy`, `distinct_1`,
      `distinct_2`, `unique`, `novel` and more, and the same under `conditions` for each. A task
      that no judge knows has None as its accuracy.

    Example:
      ppvae.score_samples({"positive": ["Great soup!"]})["sentiment"]["accuracy"]
    """
    mesh = make_mesh()
    texts = grouped("samples", samples)
    config = config if isinstance(config, ConfigDict) else load(path("config", config))
    if not config.backbone.restore:
        raise UserError("config.backbone.restore must name a model, such as a run's model folder.")
    inputs = gather(config, with_examples=False)
    task_of = {c: name for name, task in inputs.config.tasks.items() for c in task.conditions}
    if wrong := [name for name in texts if name not in task_of or not texts[name]]:
        raise UserError(f"Cannot score {wrong[0]!r}. Give texts of: {', '.join(task_of)}.")
    assert inputs.restored and inputs.judge_source
    tasks = dict.fromkeys(task_of[name] for name in texts)
    judges = {t: Judge.load(inputs.judge_source, t) for t in tasks if t in inputs.judged_tasks}
    scorer = Scorer(inputs, judges, inputs.restored.load_backbone(mesh).summary)
    return {task: scorer.row(task, [texts]) for task in tasks}
