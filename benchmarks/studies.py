"""What the method `ours` owes to each of its parts, to its examples, and to the condition's kind.

python -m benchmarks.studies configs/yelp.py --data-dir DIR --out docs/results/yelp-studies.json

Examples are drawn from the test split. The config names a model to restore, with its judges.
The ablations' texts go to runs/texts/, for a reading of sense.
"""

import argparse
import copy
import dataclasses
import itertools
import json
import pathlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from benchmarks.texts import keep
from ppvae_jax import config as configs
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import Examples, labelled, load_examples
from ppvae_jax.evaluation import metrics
from ppvae_jax.evaluation.judge import Judge
from ppvae_jax.experiment.inputs import gather
from ppvae_jax.experiment.scores import Scorer
from ppvae_jax.experiment.trials import Draw, trial_of
from ppvae_jax.runtime import atomic, console, files
from ppvae_jax.runtime.command import command
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.runtime.mesh import make_mesh

Row = dict[str, Any]

_ABLATIONS = {  # Changes to `config.ours`.
    "all parts": {},
    "one draft": {"sampling.drafts": 1},
    "no phrases": {"sampling.phrase_bonus": 0.0, "sampling.temperature": 1.0},
    "one temperature for all lengths": {"sampling.temperature": 1.4},
    "greedy": {"sampling.temperature": 0.0},
    "beta 0": {"beta": 0.0},
}
_EXAMPLE_COUNTS = (10, 20, 50, 200)
_OWN_CONDITIONS = {  # A sentence meets one if it has any of these words. Only scoring knows that.
    "yelp": {
        "question": "?",
        "staff": "staff waiter waiters waitress waitresses server servers employee employees "
        "manager bartender bartenders hostess",
    },
    "news": {"question": "?", "prices": "price prices cost costs $"},
}
_SEEDS = (0, 1, 2)
_ABLATION_SAMPLES, _SAMPLES = 1_000, 500  # A condition and seed. Distinct-n depends on these.


@dataclasses.dataclass(frozen=True)
class Lab:
    backbone: Backbone
    scorer: Scorer

    @classmethod
    def of(cls, config: ConfigDict) -> "Lab":
        mesh, inputs = make_mesh(), gather(config)
        assert inputs.restored, "The config must restore a model."
        backbone = inputs.restored.load_backbone(mesh)
        judges = {task: Judge.load(inputs.restored, task) for task in inputs.judged_tasks}
        return cls(backbone, Scorer(inputs, judges, backbone.summary))

    def config(self, samples: int) -> ConfigDict:
        config = copy.deepcopy(self.scorer.inputs.config)
        return ConfigDict({**config, "samples": samples})

    def real(self, task: str, samples: int) -> Row:
        inputs = self.scorer.inputs
        assert inputs.corpus
        real = labelled(inputs.corpus, inputs.config.tasks, samples)
        return {"real": samples, "task": task, **self.scorer.row(task, [real])}

    def samples(
        self, config: ConfigDict, examples: Examples, seed: int, names: Sequence[str]
    ) -> Examples:
        context, unused = RunContext(self.backbone.mesh), files.absolute("runs/samples")
        draw = Draw(config, seed, examples, self.backbone, context, None, unused)
        found = dict(trial_of(draw, "ours").sentences())
        return {name: list(map(self.backbone.summary.words_of, found[name])) for name in names}


def ablations(lab: Lab) -> Iterator[Row]:
    """With one seed. Of lengths, only the longest is kept for a reading."""
    inputs = lab.scorer.inputs
    for name, changes in _ABLATIONS.items():
        config = lab.config(_ABLATION_SAMPLES)
        config.ours.update_from_flattened_dict(changes)
        samples = lab.samples(config, inputs.examples[0], 0, list(inputs.examples[0]))
        for task, spec in config.tasks.items():
            read = spec.conditions[-1:] if spec.word_limits else spec.conditions
            keep(f"ablation {name} {task}", itertools.chain(*map(samples.__getitem__, read)))
            yield {"variant": name, "task": task, **lab.scorer.row(task, [samples])}
    yield from (lab.real(task, _ABLATION_SAMPLES) for task in inputs.config.tasks)


def example_counts(lab: Lab) -> Iterator[Row]:
    for count in _EXAMPLE_COUNTS:
        config, runs = lab.config(_SAMPLES), []
        config.data.num_examples = count
        for seed in _SEEDS:
            examples = load_examples(config, lab.scorer.inputs.corpus, seed)
            runs.append(lab.samples(config, examples, seed, list(examples)))
        for task in config.tasks:
            yield {"examples": count, "task": task, **lab.scorer.row(task, runs)}
    yield from (lab.real(task, _SAMPLES) for task in config.tasks)


def own_conditions(lab: Lab) -> Iterator[Row]:
    config, corpus = lab.config(_SAMPLES), lab.scorer.inputs.corpus
    assert corpus
    texts = np.array([row.text for row in corpus.read("test")], object)  # They stay `Words`.
    for name, words in _OWN_CONDITIONS[config.data.name].items():

        def meets(sentences: Any, words: str = words) -> np.ndarray:
            return np.array([not set(words.split()).isdisjoint(s.split()) for s in sentences])

        def figures(runs: Sequence[Mapping[str, Any]]) -> Row:
            return metrics.summarise(
                [{n: lab.scorer.figures(s, meets(s)) for n, s in run.items()} for run in runs]
            )

        pools = {name: texts[meets(texts)], "other": texts[~meets(texts)]}
        for count, negatives in itertools.product((200, 20), (True, False)):
            names, runs = (name, "other") if negatives else (name,), []
            config.tasks = {name: configs.task(names, gamma=0.1)}
            for seed in _SEEDS:
                rng = np.random.default_rng(seed)
                examples = {n: rng.permutation(pools[n])[:count].tolist() for n in names}
                runs.append(lab.samples(config, examples, seed, [name]))
            yield {"condition": name, "examples": count, "negatives": negatives, **figures(runs)}
        real = pools[name][: config.samples].tolist()
        yield {"condition": name, "real": len(real), **figures([{name: real}])}


STUDIES = {study.__name__: study for study in (ablations, example_counts, own_conditions)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.studies")
    parser.add_argument("config", help="such as configs/yelp.py")
    parser.add_argument("--data-dir", metavar="DIR", help="default: the corpus is downloaded")
    parser.add_argument("--out", required=True, type=pathlib.Path, metavar="FILE")
    parser.add_argument("--only", choices=STUDIES, action="append", help="keeps the rest of FILE")
    arguments = parser.parse_args()
    with command():
        config, out = configs.load(arguments.config), files.absolute(arguments.out)
        config.data.update(dir=arguments.data_dir, examples="drawn")
        results = json.loads(out.read_text()) if arguments.only and out.exists() else {}
        lab = Lab.of(config)
        for name in arguments.only or STUDIES:
            console.note(f"Studying {name}.")
            results[name] = list(STUDIES[name](lab))
            atomic.write_json(out, results)


if __name__ == "__main__":
    main()
