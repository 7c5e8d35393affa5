"""`augment` on a draw from BANKING77, beside other ways to use the same rows.

python -m benchmarks.augmenting DIR/intents ten --seed 0 --out docs/results/augmenting.json

Run it once for each job and seed, since it reports the peak memory of its process.
"""

import argparse
import difflib
import json
import pathlib
import random
import resource
import tempfile
import time
from typing import Any, NamedTuple

import numpy as np

import ppvae_jax as ppvae
from ppvae_jax.data.words import sentence_of
from ppvae_jax.evaluation import metrics
from ppvae_jax.evaluation.usefulness import Groups, classifier, flat
from ppvae_jax.runtime import files
from ppvae_jax.runtime.command import command
from ppvae_jax.runtime.environment import environment
from ppvae_jax.storage import atomic


class Job(NamedTuple):
    labels: int
    rows: int  # Given, of each label,
    new: int  # and asked for.
    unlabelled: bool  # Whether the rest of the file is given too, without its labels.


JOBS = {"fifty": Job(12, 50, 200, False), "ten": Job(77, 10, 50, False)}
JOBS["ten-unlabelled"] = JOBS["ten"]._replace(unlabelled=True)


def swapped(given: Groups, count: int, rng: random.Random) -> Groups:
    """Copies with two words swapped, and a tenth of them deleted."""

    def changed(text: str) -> str:
        words = text.split()
        i, j = rng.choices(range(len(words)), k=2)
        words[i], words[j] = words[j], words[i]
        return " ".join(word for word in words if rng.random() > 0.1)

    return {label: [changed(rng.choice(t)) for _ in range(count)] for label, t in given.items()}


def self_trained(given: Groups, unlabelled: list[str], count: int) -> Groups:
    """The unlabelled texts that the classifier of the given rows is surest of."""
    first = classifier(given)
    p_NxK = first.predict_proba(unlabelled)
    order = np.argsort(-p_NxK.max(axis=1))
    label_N = first.classes_[p_NxK.argmax(axis=1)]
    return {n: [unlabelled[i] for i in order[label_N[order] == n][:count]] for n in given}


def quality(new: Groups, given: Groups, real: Groups) -> dict[str, float]:
    """Distinct-2 is of as many new rows as real ones, of each label."""
    (texts, labels), inputs = flat(new), [text.lower().split() for text in flat(given)[0]]

    def is_near(text: str) -> bool:
        pairs = (difflib.SequenceMatcher(None, text.lower().split(), each) for each in inputs)
        return any(pair.quick_ratio() >= 0.85 and pair.ratio() >= 0.85 for pair in pairs)

    def distinct(groups: Groups) -> float:
        some = (t for n, each in groups.items() for t in each[: min(len(new[n]), len(real[n]))])
        return metrics.distinct(list(map(sentence_of, some)), 2)

    return {
        "rows": len(texts),
        "on_label": float(classifier(real).score(texts, labels)),
        "near_copies": float(np.mean(list(map(is_near, texts)))),
        "distinct_2_over_real": distinct(new) / distinct(real),
    }


def read(folder: pathlib.Path, split: str) -> Groups:
    return ppvae.read_table(folder / f"banking77_{split}.csv").by_label()


def draw(train: Groups, job: Job, rng: random.Random) -> tuple[Groups, Groups]:
    """All the rows of some labels, shuffled, and those of them that are given."""
    real = {n: rng.sample(train[n], len(train[n])) for n in rng.sample(sorted(train), job.labels)}
    return real, {label: texts[: job.rows] for label, texts in real.items()}


def measure(train: Groups, test: Groups, job: Job, seed: int) -> dict[str, Any]:
    real, given = draw(train, job, rng := random.Random(seed))
    rest = [text for texts in real.values() for text in texts[job.rows :]]
    with tempfile.TemporaryDirectory() as folder:
        start, extra = time.monotonic(), rest if job.unlabelled else []
        made = ppvae.augment(given, job.new, unlabelled=extra, seed=seed, workdir=folder)
        minutes, usage = (time.monotonic() - start) / 60, resource.getrusage(resource.RUSAGE_SELF)
        written: dict[str, Groups] = {"ours": made.texts}

    added: dict[str, Groups] = {
        "nothing": dict.fromkeys(given, ()),
        **written,
        "swaps and deletions": swapped(given, job.new, rng),
        "self-training": self_trained(given, rest, job.new),
        "every label": {label: texts[job.rows :] for label, texts in real.items()},
    }
    questions = flat({label: test[label] for label in given})
    tables = {name: {n: [*given[n], *new[n]] for n in given} for name, new in added.items()}
    return {
        "minutes": minutes,
        "peak_gigabytes": usage.ru_maxrss / 2**20,
        "test_accuracy": {name: classifier(t).score(*questions) for name, t in tables.items()},
        **{name: quality(new, given, real) for name, new in written.items()},
        "verdict": str(made.usefulness),
        "samples": {label: made.texts[label][:3] for label in list(given)[:4]},
        "environment": environment(),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.augmenting")
    parser.add_argument("folder", type=pathlib.Path, help="with banking77_{train,test}.csv")
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", required=True, type=files.absolute, help="a JSON file to add to")
    arguments = parser.parse_args()
    with command():
        train, test = (read(arguments.folder, split) for split in ("train", "test"))
        result = measure(train, test, JOBS[arguments.job], arguments.seed)
        results = json.loads(arguments.out.read_text()) if arguments.out.exists() else {}
        results.setdefault(arguments.job, {})[str(arguments.seed)] = result
        atomic.write_json(arguments.out, results)


if __name__ == "__main__":
    main()
