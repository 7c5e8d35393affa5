"""Combining and rewriting on the shipped Yelp model, by its judge and beside real text.

python -m benchmarks.beyond combine --data-dir DIR --out docs/results/combine.json
python -m benchmarks.beyond edit --data-dir DIR --out docs/results/edit.json

For `edit`, DIR/editing holds reference.0 and reference.1 of Li et al. (2018). It also draws a plot.
The texts go to runs/texts/, for a reading of sense.
"""

import argparse
import itertools
import pathlib
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import ppvae_jax as ppvae
from benchmarks.texts import keep
from ppvae_jax.config import defaults
from ppvae_jax.data.corpus import open_corpus
from ppvae_jax.data.examples import length_class
from ppvae_jax.data.files import read_lines
from ppvae_jax.data.words import Words, natural, sentence_of
from ppvae_jax.evaluation import metrics
from ppvae_jax.evaluation.judge import Judge
from ppvae_jax.runtime import atomic, files
from ppvae_jax.runtime.command import command
from ppvae_jax.storage.store import Store

Row = dict[str, Any]
_CONFIG = defaults()
_SENTIMENTS, _LENGTHS = _CONFIG.tasks.sentiment.conditions, _CONFIG.tasks.length.conditions
_SAMPLES = 2_000
_STRENGTHS = 0.0, 1.0, 2.0
_STAFF = frozenset(["staff", "waiter", "waitress", "server", "manager", "owner", "employees"])


class Scores:
    def __init__(self) -> None:
        self._judge = Judge.load(Store.open("yelp"), "sentiment")

    def meets(self, name: str, sentences: Sequence[str]) -> np.ndarray:
        if name in _SENTIMENTS:
            return np.array(self._judge.conditions)[self._judge.classify(sentences)] == name
        return np.array([_holds(name, sentence) for sentence in sentences])

    def row(self, names: Sequence[str], sentences: Sequence[str]) -> Row:
        return {
            "count": len(sentences),
            "accuracy": float(np.all([self.meets(n, sentences) for n in names], axis=0).mean()),
            "distinct_2": metrics.distinct(sentences, 2),
            "unique": len(set(sentences)) / len(sentences),
            "samples": sentences[:3],
        }


def _holds(name: str, sentence: str) -> bool:
    if name == "staff":
        return not _STAFF.isdisjoint(sentence.split())
    return _LENGTHS[length_class(sentence, _CONFIG.tasks.length.word_limits)] == name


def combine(model: ppvae.Model, scores: Scores, folder: str) -> Row:
    corpus = open_corpus("yelp", folder, pathlib.Path(_CONFIG.data.cache), _CONFIG.data.max_words)
    model.plug(
        {"staff": [row.text for row in corpus.read("dev") if _holds("staff", row.text)][:200]}
    )
    test, rows = list(corpus.read("test")), {}

    def timed(names: Sequence[str]) -> tuple[list[str], float]:
        model.generate(names, 300, seed=1)  # To compile.
        start = time.process_time()
        texts = model.generate(names, _SAMPLES, raw=True)
        return list(map(Words, texts)), time.process_time() - start

    alone = {name: timed([name])[1] for name in _LENGTHS}
    for names in (*itertools.product(_SENTIMENTS, _LENGTHS), ("negative", "long", "staff")):
        real = [
            r.text
            for r in test
            if r.label == names[0] and all(_holds(n, r.text) for n in names[1:])
        ]
        made, seconds = timed(names)
        keep(f"combined {' '.join(names)}", made)
        rows[" ".join(names)] = {
            "ours": scores.row(names, made),
            "real": scores.row(names, real[:_SAMPLES]),
            "speed_over_its_length_alone": alone[names[1]] / seconds,
        }
    return rows


def edit(model: ppvae.Model, scores: Scores, folder: str) -> Row:
    import sacrebleu

    paths = (pathlib.Path(folder, "editing", f"reference.{i}") for i in (0, 1))
    pairs = [[line.split("\t") for line in read_lines(path)] for path in paths]
    sources, rewrites = ([[pair[i] for pair in half] for half in pairs] for i in (0, 1))
    targets = _SENTIMENTS[::-1]
    references = [sentence_of(text, hide_numbers=True) for half in rewrites for text in half]

    def row(halves: Sequence[Sequence[str]]) -> Row:
        halves = [[sentence_of(text, hide_numbers=True) for text in half] for half in halves]
        both = [sentence for half in halves for sentence in half]
        bleu = sacrebleu.corpus_bleu(both, [references], tokenize="none", force=True)
        return {
            "accuracy": float(np.concat(list(map(scores.meets, targets, halves))).mean()),
            "bleu": bleu.score,
            "samples": [sentence for half in halves for sentence in half[:4]],
        }

    rows = {"source": row(sources), "real rewrites": row(rewrites)}
    typed = [list(map(natural, half)) for half in sources]  # The file has them as spaced words.
    for strength in _STRENGTHS:
        edits = [
            list(model.edit(half, target, strength=strength, raw=True))
            for half, target in zip(typed, targets, strict=True)
        ]
        changed = [each.text for half in edits for each in half if each.outcome == "rewritten"]
        keep(f"rewritten {strength:g}", changed)
        halves = [[each.text for each in half] for half in edits]
        rows[f"strength {strength:g}"] = row(halves) | {"rewritten": len(changed) / len(references)}
    keep("rewritten by people", references)
    return rows


def plot(rows: Row, path: pathlib.Path) -> None:
    figure = Figure(figsize=(5.5, 3.6), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "BLEU against the rewrites", "ylabel": "accuracy"})
    curve = {name: row for name, row in rows.items() if name.startswith("strength")}
    axes.plot(*([row[key] for row in curve.values()] for key in ("bleu", "accuracy")), "o-")
    for name, row in curve.items():
        point = row["bleu"], row["accuracy"]
        axes.annotate(name, point, (6, 3), textcoords="offset points", fontsize="small")
    axes.margins(0.15)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.beyond")
    parser.add_argument("job", choices=("combine", "edit"))
    parser.add_argument("--data-dir", required=True, metavar="DIR")
    parser.add_argument("--out", required=True, type=pathlib.Path, metavar="FILE")
    arguments = parser.parse_args()
    with command():
        job = edit if arguments.job == "edit" else combine
        rows = job(ppvae.load("yelp"), Scores(), arguments.data_dir)
        atomic.write_json(files.absolute(arguments.out), rows)
        if job is edit:
            plot(rows, arguments.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
