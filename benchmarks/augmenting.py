"""`ppvae augment` on a draw from BANKING77, beside other ways to use the same rows.

python -m benchmarks.augmenting DIR/intents twelve --seed 0 --out docs/results/augmenting.json

The rows themselves go to runs/texts/, for a reading of sense. The descriptions in
intent_descriptions.csv are model-written. `eight-server` also takes --server and --decoder, and
keeps its replies in runs/, so that it goes on if it was cut off.
"""

import argparse
import difflib
import json
import pathlib
import random
import resource
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple

import numpy as np

import ppvae_jax as ppvae
from benchmarks.texts import keep
from ppvae_jax.backbone.english.served import metered
from ppvae_jax.backbone.protocols import BatchSizes
from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.words import sentence_of
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import metrics
from ppvae_jax.generation.generating import generate
from ppvae_jax.generation.program import GROUP
from ppvae_jax.generation.rows import new_rows
from ppvae_jax.runtime import atomic, files
from ppvae_jax.runtime.command import command
from ppvae_jax.runtime.environment import environment
from ppvae_jax.tables.output import as_csv
from ppvae_jax.tables.read import read_descriptions
from ppvae_jax.tools.augment.learning import TrainingData, learn
from ppvae_jax.tools.compare.usefulness import Groups, classifier, embedding_classifier, flat
from ppvae_jax.training.plugins import bare_prompt

_GIVEN = 10  # Rows of each label.
_DEV_INTENTS = 24  # Settings were chosen on the first so many, so no draw of twelve has them.


class Job(NamedTuple):
    labels: int
    new: int  # Rows of each.
    way: str = "augment"  # Or unlabelled, prompt, described, round or server.


JOBS = {
    "twelve": Job(12, 50),
    "twelve-prompt": Job(12, 50, "prompt"),
    "twelve-described": Job(12, 16, "described"),
    "all": Job(77, 30),
    "all-unlabelled": Job(77, 30, "unlabelled"),
    "eight": Job(12, GROUP, "round"),
    "eight-server": Job(12, GROUP, "server"),
}


def augmented(given: Groups, unlabelled: list[str], count: int, seed: int) -> tuple[Groups, dict]:
    """By the command, in a process of its own. Also its time and its memory."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = pathlib.Path(temporary)
        rows = [("text", "label"), *zip(*flat(given), strict=True), *((t, "") for t in unlabelled)]
        atomic.write(folder / "in.csv", as_csv(rows))
        flags = f"augment in.csv --per-label {count} --seed {seed} --out new.csv".split()
        program = [sys.executable, "-c", "from ppvae_jax.tools.cli import main; main()", *flags]
        start, first = time.monotonic(), None
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(program, cwd=folder, stderr=log) as child,
        ):
            while child.poll() is None:
                time.sleep(0.5)
                if not first and any(p.stat().st_size for p in folder.glob("*/rows-*.jsonl")):
                    first = time.monotonic() - start
        if child.returncode:
            raise UserError((folder / "log").read_text())
        return ppvae.read_table(folder / "new.csv").by_label(), {
            "seconds": time.monotonic() - start,
            "first_row_seconds": first,
            "peak_gigabytes": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20,
        }


def prompted(model: ppvae.Model, given: Groups, count: int, seed: int) -> Groups:
    """The bare prompt: no plugin, no gate, and no filter of copies."""
    priors = [bare_prompt(model._backbone, Prompt(*each)) for each in given.items()]
    new = {name: list[str]() for name in given}
    for k, text in generate(model._backbone, priors, count, seed):
        new[list(given)[k]].append(text)
    return new


def described(model: ppvae.Model, names: list[str], every: Groups, count: int, seed: int) -> Groups:
    """Each alone, as `ppvae plug --describe` learns it."""
    file = pathlib.Path(__file__).with_name("intent_descriptions.csv")
    descriptions = read_descriptions(str(file), every, None)
    model.plug({}, describe={name: descriptions[name] for name in names}, alone=True, seed=seed)
    return {name: model.generate(name, count, seed=seed, unique=True) for name in names}


def first_round(model: ppvae.Model, given: Groups, count: int, seed: int) -> Groups:
    """What `augment` keeps of one prompt for each of the first eight labels."""
    examples, decoder = {n: list(texts) for n, texts in given.items()}, model._backbone.decoder
    backbone = model._backbone
    labels = learn(backbone, TrainingData(examples, {}, []), seed)
    decoder.batch_sizes = BatchSizes(8 * GROUP, 8 * GROUP)  # type: ignore[misc]
    with metered(backbone, files.absolute("runs/replies")):
        rows = next(new_rows(backbone, labels, dict.fromkeys(given, count), examples, seed))
    return {name: [row.text for row in rows if row.label == name] for name in list(given)[:8]}


def self_trained(first: Any, unlabelled: list[str], count: int) -> Groups:
    """For each label, the unlabelled texts that the classifier `first` is surest of."""
    p_NxK = first.predict_proba(unlabelled)
    order, label_N = np.argsort(-p_NxK.max(axis=1)), first.classes_[p_NxK.argmax(axis=1)]
    return {n: [unlabelled[i] for i in order[label_N[order] == n][:count]] for n in first.classes_}


def quality(new: Groups, given: Groups, real: Groups, judge: Any) -> dict[str, float]:
    """Distinct-2 is of as many new rows as real ones, of each label."""
    (texts, labels), inputs = flat(new), [text.lower().split() for text in flat(given)[0]]

    def is_near(text: str) -> bool:
        pairs = (difflib.SequenceMatcher(None, text.lower().split(), each) for each in inputs)
        return any(p.real_quick_ratio() >= 0.85 and p.ratio() >= 0.85 for p in pairs)

    def distinct(groups: Groups) -> float:
        some = (t for n in new for t in groups[n][: min(len(new[n]), len(real[n]))])
        return metrics.distinct(list(map(sentence_of, some)), 2)

    return {
        "rows": len(texts),
        "on_label": float(judge.score(texts, labels)),
        "near_copies": float(np.mean(list(map(is_near, texts[:: 1 + len(texts) // 700])))),
        "distinct_2_over_real": distinct(new) / distinct(real),
    }


def draw(train: Groups, labels: int, seed: int) -> tuple[Groups, dict[str, list[str]], Groups]:
    """The rows of so many intents: all of them, the few that are given, and the others."""
    rng, intents = random.Random(seed), sorted(train)[0 if labels == len(train) else _DEV_INTENTS :]
    real = {n: rng.sample(train[n], len(train[n])) for n in rng.sample(intents, labels)}
    given, others = (
        {n: t[part] for n, t in real.items()} for part in (slice(_GIVEN), slice(_GIVEN, None))
    )
    return real, given, others


def measure(train: Groups, test: Groups, name: str, seed: int, **server: Any) -> dict[str, Any]:
    job, model = JOBS[name], ppvae.load("english", **server)
    real, given, others = draw(train, job.labels, seed)
    rest, costs = flat(others)[0], dict[str, Any]()
    if job.way == "prompt":
        new = prompted(model, given, job.new, seed)
    elif job.way == "described":
        new = described(model, list(given), train, job.new, seed)
    elif job.way in ("round", "server"):
        new, costs = first_round(model, given, job.new, seed), {"server_model": server["decoder"]}
        given = {label: given[label] for label in new}
    else:
        new, costs = augmented(given, rest * (job.way == "unlabelled"), job.new, seed)
    for kind, groups in {"new": new, "real": others}.items():
        keep(f"{name} {seed} {kind}", flat(groups)[0])

    questions, accuracy = flat({label: test[label] for label in given}), {}
    kinds = {"tf_idf": classifier, "minilm": lambda rows: embedding_classifier(rows, model.encode)}
    for kind, train_on in kinds.items() if job.way != "described" else ():
        added, first = {"new rows": new}, train_on(given)
        if job.way == "unlabelled":
            added["self-training"] = self_trained(first, rest, job.new)
        accuracy[kind] = {"nothing": first.score(*questions)} | {
            source: train_on({n: [*given[n], *rows.get(n, [])] for n in given}).score(*questions)
            for source, rows in added.items()
        }
    judge = classifier(train if job.way == "described" else real)
    return {
        **quality(new, given, others, judge),
        "real_on_label": float(judge.score(*questions)),
        "test_accuracy": accuracy,
        **costs,
        "samples": {label: new[label][:2] for label in list(given)[:4]},
        "environment": environment(),
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.augmenting")
    parser.add_argument("folder", type=pathlib.Path, help="with banking77_{train,test}.csv")
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--seed", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", required=True, type=pathlib.Path, help="a JSON file to add to")
    parser.add_argument("--server")
    parser.add_argument("--decoder")
    arguments = parser.parse_args()
    server = dict(server=arguments.server, decoder=arguments.decoder)
    if (JOBS[arguments.job].way == "server") != all(server.values()):
        parser.error("eight-server takes --server and --decoder, and no other job does")
    with command():
        paths = (arguments.folder / f"banking77_{split}.csv" for split in ("train", "test"))
        train, test = (ppvae.read_table(path).by_label() for path in paths)
        for seed in arguments.seed:
            result = measure(train, test, arguments.job, seed, **server)
            results = json.loads(arguments.out.read_text()) if arguments.out.exists() else {}
            results.setdefault(arguments.job, {})[str(seed)] = result
            atomic.write_json(arguments.out, results)


if __name__ == "__main__":
    main()
