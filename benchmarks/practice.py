"""The rest of a user's job: scoring, wanted words, slots, several labels, and `evaluate`.

python -m benchmarks.practice DIR/intents JOB... --out docs/results/practice.json

`unrelated` also reads DIR/yelp and DIR/conditions/news.
The texts with wanted words go to runs/texts/, for a reading of sense. The rows of slotted.csv are
model-written.
"""

import argparse
import functools
import json
import pathlib
import random
import re
from collections.abc import Callable
from typing import Any

import numpy as np

import ppvae_jax as ppvae
from benchmarks.texts import keep
from ppvae_jax.data.files import read_lines
from ppvae_jax.runtime import atomic
from ppvae_jax.runtime.command import command
from ppvae_jax.tools.compare.usefulness import Groups, classifier, embedding_classifier, flat

Row = dict[str, Any]
_GIVEN = 10  # Rows of each label.
# For each model: a condition, the words that its texts must have, and those that they must lack.
_WORDS = {
    "yelp": [
        ("positive", ["tacos"], []),
        ("negative", ["mechanic"], []),
        ("positive", ["live music", "patio"], []),
        ("negative", ["risotto"], ["the"]),
        ("positive", [], ["great", "good", "food"]),
    ],
    "news": [
        ("business", ["Tesla"], []),
        ("health", ["coffee"], []),
        ("entertainment", ["new album"], []),
        ("business", ["wheat"], ["prices"]),
        ("health", [], ["ebola", "study"]),
    ],
    "english": [
        ("lost_or_stolen_card", ["wallet"], []),
        ("request_refund", ["shoes"], []),
        ("pending_transfer", ["yesterday"], []),
        ("exchange_rate", ["euros"], []),
        ("top_up_failed", ["Visa"], []),
        ("terminate_account", ["moving abroad"], []),
        ("transfer_fee_charged", ["brother"], []),
        ("declined_cash_withdrawal", ["airport", "twice"], []),
        ("pin_blocked", ["app"], ["unblock"]),
        ("verify_my_identity", [], ["identity"]),
    ],
}
# Twelve intents, each as two labels: what it is about, and what went wrong.
_TAGGED = {
    "card_payment_fee_charged": ("card_payment", "fee"),
    "declined_card_payment": ("card_payment", "declined"),
    "pending_card_payment": ("card_payment", "pending"),
    "transfer_fee_charged": ("transfer", "fee"),
    "declined_transfer": ("transfer", "declined"),
    "pending_transfer": ("transfer", "pending"),
    "cash_withdrawal_charge": ("cash_withdrawal", "fee"),
    "declined_cash_withdrawal": ("cash_withdrawal", "declined"),
    "pending_cash_withdrawal": ("cash_withdrawal", "pending"),
    "top_up_by_card_charge": ("top_up", "fee"),
    "top_up_failed": ("top_up", "declined"),
    "pending_top_up": ("top_up", "pending"),
}
_SLOT = re.compile(r"\[[^\[\]]+\](\(\w+\))|(\{\{\w+\}\}|\{\w+\})")


def drawn(train: Groups, names: Any, seed: int = 0) -> dict[str, list[str]]:
    rng = random.Random(seed)
    return {name: rng.sample(train[name], _GIVEN) for name in names}


def score(train: Groups, test: Groups) -> Row:
    """All 77 intents, beside a logistic regression on the same embeddings."""
    model, (texts, labels), rows = ppvae.load("english"), flat(test), {}
    for seed in range(3):
        model.plug(given := drawn(train, train, seed), seed=seed)
        found, confidence_N = map(np.array, zip(*model.score(texts), strict=True))
        right_N, sure_N = found == labels, confidence_N > 0.9
        rows[str(seed)] = {
            "gates": right_N.mean(),
            "logistic_regression": embedding_classifier(given, model.encode).score(texts, labels),
            "sure": sure_N.mean(),
            "right_if_sure": right_N[sure_N].mean(),
            "right_if_not": right_N[~sure_N].mean(),
        }
    return rows


def unrelated(folder: pathlib.Path, train: Groups, test: Groups) -> Row:
    """The share of each kind of text with a confidence over a half, and by the gate alone."""
    files = {"reviews": "yelp/sentiment.test.?", "headlines": "conditions/news/*.txt"}
    foreign = {
        kind: [text for path in sorted(folder.glob(glob)) for text in read_lines(path)[-100:]]
        for kind, glob in files.items()
    }

    def shares(model: ppvae.Model, names: list[str], kinds: Groups) -> Row:
        gates, row = model._conditions.gates(names).values(), {}
        for kind, texts in kinds.items():
            z_NxZ, scores = model.encode(texts), model.score(texts, names)
            row[kind] = {
                "confident": np.mean([score.confidence > 0.5 for score in scores]),
                "gate_alone": np.any(
                    [gate.plugin.score(z_NxZ) > 0 for gate in gates], axis=0
                ).mean(),
            }
        return row

    model, rows = ppvae.load("english"), {}
    for seed in range(3):
        names = random.Random(seed).sample(sorted(train), 12)
        model.plug(drawn(train, names, seed), seed=seed)
        fitting = [text for name in names for text in test[name]]
        others = [text for name in test if name not in names for text in test[name][::8]]
        rows[str(seed)] = shares(model, names, foreign | {"fitting": fitting, "intents": others})
    return rows | {"yelp": shares(ppvae.load("yelp"), ["negative", "positive"], foreign)}


def words(name: str, train: Groups) -> Row:
    """Whether a text obeys is checked here anew. On condition is by the model's own gates."""
    model, count, rows, every = ppvae.load(name), 100, [], []
    if name == "english":
        model.plug(drawn(train, [condition for condition, *_ in _WORDS[name]]))
        count = 20
    for condition, wanted, unwanted in _WORDS[name]:
        every += (texts := model.generate(condition, count, with_=wanted, without=unwanted))
        found = [{w for w in wanted + unwanted if re.search(rf"(?i)\b{w}\b", t)} for t in texts]
        rows.append(
            {
                "asked": [condition, wanted, unwanted],
                "obey": np.mean([each == set(wanted) for each in found]),
                "distinct": len({text.lower() for text in texts}) / count,
                "accepted": np.mean([s.confidence > 0.5 for s in model.score(texts, condition)]),
                "samples": texts[:3],
            }
        )
    keep(f"words {name}", every)
    means = {key: np.mean([row[key] for row in rows]) for key in ("obey", "distinct", "accepted")}
    return {**means, "each": rows}


def slots(train: Groups, test: Groups) -> Row:
    """By a pattern of this file's own."""

    def slots_of(texts: list[str]) -> list[set[str]]:
        return [set(map("".join, _SLOT.findall(text))) for text in texts]

    table, rows = ppvae.read_table(pathlib.Path(__file__).with_name("slotted.csv")), {}
    for label, new in ppvae.augment(table, 20).texts.items():
        ours, theirs = slots_of(new), slots_of(table.by_label()[label])
        rests = [_SLOT.sub("", text) for text in new]
        rows[label] = {
            "rows": len(new),
            "with_a_slot": np.mean(list(map(bool, ours))),
            "given_with_a_slot": np.mean(list(map(bool, theirs))),
            "foreign": sum(not each <= set().union(*theirs) for each in ours),
            "malformed": sum(bool(re.search(r"[][{}]", r)) or r.count('"') % 2 for r in rests),
            "samples": new[:4],
        }
    return rows


def several(train: Groups, test: Groups) -> Row:
    """A row's true labels are those of its intent, by a classifier of all their real rows."""
    texts, intents = flat(drawn(train, _TAGGED))
    made = ppvae.augment(texts, 30, labels=[_TAGGED[intent] for intent in intents])
    (texts, labels), judge = made.to_lists(), classifier({name: train[name] for name in _TAGGED})
    true = [set(_TAGGED[intent]) for intent in judge.predict(texts)]
    right = sum(len(each & set(own)) for each, own in zip(true, labels, strict=True))
    return {
        "rows": len(texts),
        "labels_a_row": np.mean(list(map(len, labels))),
        "precision": right / sum(map(len, labels)),
        "recall": right / sum(map(len, true)),
        "missing": made.missing,
        "samples": list(zip(texts, labels, strict=True))[:: len(texts) // 8],
    }


def evaluate(train: Groups, test: Groups) -> Row:
    """Rows of `augment`, real test rows, and those with two labels swapped, beside other real."""
    given = drawn(train, _TAGGED)
    real = {name: [text for text in train[name] if text not in given[name]] for name in given}
    held_out = {name: test[name] for name in given}
    a, b = "pending_transfer", "pending_top_up"
    tables = {
        "augment": ppvae.augment(given, 20),
        "test rows": held_out,
        "test rows, two labels swapped": held_out | {a: held_out[b], b: held_out[a]},
    }
    rows = {name: ppvae.evaluate(table, real) for name, table in tables.items()}
    for row in rows.values():
        row["labels"] = {name: each["look"] for name, each in row["labels"].items() if each["look"]}
    return rows


JOBS: dict[str, Callable[[Groups, Groups], Row]] = {
    "score": score,
    "words-yelp": lambda train, _: words("yelp", train),
    "words-news": lambda train, _: words("news", train),
    "words-english": lambda train, _: words("english", train),
    "slots": slots,
    "several": several,
    "evaluate": evaluate,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.practice")
    parser.add_argument("folder", type=pathlib.Path, help="with banking77_{train,test}.csv")
    parser.add_argument("jobs", nargs="+", choices=[*JOBS, "unrelated"])
    parser.add_argument("--out", required=True, type=pathlib.Path, help="a JSON file to add to")
    arguments = parser.parse_args()
    with command():
        paths = (arguments.folder / f"banking77_{split}.csv" for split in ("train", "test"))
        train, test = (ppvae.read_table(path).by_label() for path in paths)
        jobs = JOBS | {"unrelated": functools.partial(unrelated, arguments.folder.parent)}
        for job in arguments.jobs:
            result = jobs[job](train, test)
            results = json.loads(arguments.out.read_text()) if arguments.out.exists() else {}
            atomic.write_json(arguments.out, results | {job: result})


if __name__ == "__main__":
    main()
