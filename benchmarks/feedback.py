"""Whether `ppvae serve` learns from a reader who rejects rows by a rule that it is not told.

python -m benchmarks.feedback DIR/intents --seed 0 --out docs/results/feedback.json

The rows themselves go to runs/feedback/.
"""

import argparse
import collections
import contextlib
import json
import pathlib
import re
import shutil
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

import ppvae_jax as ppvae
from benchmarks.augmenting import draw, quality
from ppvae_jax.runtime import atomic
from ppvae_jax.runtime.command import command
from ppvae_jax.runtime.environment import environment
from ppvae_jax.tools.compare.usefulness import Groups, classifier
from ppvae_jax.tools.review.reviewer import Reviewer

Rule = Callable[[str, str], bool]  # Whether it rejects a text of a label.
_LABELS, _ROWS = 12, 20  # The rows are of each label, in each batch.
_SHARE = 0.4
_MONEY = re.compile(r"\b(money|cash|fund|pay|paid|charg|fee|cost)", re.I)


def own_subjects(real: Groups) -> Rule:
    """Each label has its own: the word whose share of that label's real rows is nearest 40%."""

    def words(text: str) -> set[str]:
        return set(re.findall("[a-z]{3,}", text.lower())) - ENGLISH_STOP_WORDS

    def subject(texts: Any) -> str:
        counts = collections.Counter(word for text in texts for word in words(text))
        return min(sorted(counts), key=lambda word: abs(counts[word] / len(texts) - _SHARE))

    subjects = {label: subject(texts) for label, texts in real.items()}
    return lambda text, label: subjects[label] in words(text)


def money(real: Groups) -> Rule:
    """One subject for all labels, which has many words. Some labels can hardly avoid it."""
    return lambda text, label: bool(_MONEY.search(text))


RULES = {"own-subjects": own_subjects, "money": money}


def batch(reviewer: Reviewer) -> Groups:
    """What the page's button adds."""
    before = len(reviewer.review.rows())
    list(reviewer.write([], _ROWS))
    new = reviewer.review.rows()[before:]
    return {name: [row.text for row in new if row.label == name] for name in reviewer.conditions}


def measure(train: Groups, seed: int) -> tuple[dict[str, Any], dict[str, Groups]]:
    """The figures, and the batches. All rules decide on the same first batch."""
    real, given, others = draw(train, _LABELS, seed)
    judge, reviewer = classifier(real), Reviewer("english")
    reviewer.teach(given, {})
    batches, results = {"first": batch(reviewer)}, {}

    def figures(rows: Groups, rejects: Rule) -> dict[str, Any]:
        verdicts = [rejects(text, label) for label in rows for text in rows[label]]
        short = sum(len(texts) < _ROWS for texts in rows.values())
        own = {"rejected": float(np.mean(verdicts)), "labels_short": short}
        return own | quality(rows, given, others, judge)

    for name, rule in RULES.items():
        rejects, reader = rule(others), Reviewer(shutil.copytree(str(reviewer.folder), name))
        for row in reader.review.rows():
            verdict = "rejected" if rejects(row.text, row.label) else "kept"
            reader.review.change({row.id: ({"verdict": "unread"}, {"verdict": verdict})})
        batches[name] = batch(reader)
        results[name] = {
            "first": figures(batches["first"], rejects),
            "second": figures(batches[name], rejects),
        }
    return {**results, "environment": environment()}, batches


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.feedback")
    parser.add_argument("folder", type=pathlib.Path, help="with banking77_train.csv")
    parser.add_argument("--seed", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--out", required=True, type=pathlib.Path, help="a JSON file to add to")
    arguments = parser.parse_args()
    with command():
        train = ppvae.read_table(arguments.folder / "banking77_train.csv").by_label()
        for seed in arguments.seed:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                result, batches = measure(train, seed)
            atomic.write_json(f"runs/feedback/{seed}.json", batches)
            results = json.loads(arguments.out.read_text()) if arguments.out.exists() else {}
            atomic.write_json(arguments.out, results | {str(seed): result})


if __name__ == "__main__":
    main()
