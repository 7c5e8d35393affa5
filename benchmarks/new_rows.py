"""How good the rows are that were generated from a labelled table, beside as many real ones.

python -m benchmarks.new_rows intents.csv more.csv --out docs/results/banking77.json
"""

import argparse
import collections
import pathlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppvae_jax.api.usefulness import classifier
from ppvae_jax.backbone.published import hub
from ppvae_jax.data.tables.table import read_table
from ppvae_jax.data.words import sentence_of
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import fluency, metrics
from ppvae_jax.runtime import files
from ppvae_jax.runtime.command import command

Rows = Sequence[tuple[str, str]]  # A sentence and its label.
_FLUENCY_SENTENCES = 500


def read(path: str) -> Rows:
    """Shuffled, so that the first so many are a sample."""
    groups = read_table(path).by_label()
    if not groups:
        raise UserError(f"{path} has no labels.")
    rows = [(sentence_of(text), label) for label, texts in groups.items() for text in texts]
    return [rows[i] for i in np.random.default_rng(0).permutation(len(rows))]


def compare(real: Rows, made: Rows, perplexity: Callable[[Sequence[str]], float]) -> dict[str, Any]:
    """Real rows are held out from their classifier, which so has fewer to learn from."""

    def figures(rows: Rows, known: Rows) -> dict[str, float]:
        (sentences, labels), seen = zip(*rows, strict=True), {sentence for sentence, _ in known}
        groups = collections.defaultdict(list)
        for sentence, label in known:
            groups[label].append(sentence)
        return {
            "rows": len(rows),
            "accuracy": float(classifier(groups).score(sentences, labels)),
            "distinct_2": metrics.distinct(sentences, 2),
            "unique": len(set(sentences)) / len(rows),
            "novel": float(np.mean([sentence not in seen for sentence in sentences])),
            "perplexity": perplexity(sentences[:_FLUENCY_SENTENCES]),
        }

    held_out = min(len(made), len(real) // 2)
    return {"generated": figures(made, real), "real": figures(real[:held_out], real[held_out:])}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.new_rows")
    parser.add_argument("real", help="the table that the model learned from")
    parser.add_argument("generated", help="what ppvae generate --each wrote")
    parser.add_argument("--out", required=True, type=pathlib.Path, metavar="FILE")
    arguments = parser.parse_args()
    with command():
        real, made = read(arguments.real), read(arguments.generated)
        gpt2 = fluency.Fluency(hub.find("distilbert/distilgpt2"))
        files.write_json(files.absolute(arguments.out), compare(real, made, gpt2.perplexity))


if __name__ == "__main__":
    main()
