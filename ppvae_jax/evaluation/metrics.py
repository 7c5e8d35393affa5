"""The figures of section 5.5, and more that show repetition, copying and gibberish."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ppvae_jax.backbone.summary import Summary
from ppvae_jax.data import hashes
from ppvae_jax.data.words import stutters

Figures = dict[str, float]


def distinct(sentences: Iterable[str], n: int) -> float:
    """Distinct n-grams over all n-grams (Li et al., 2016). None spans two sentences."""
    seen, total = set(), 0
    for sentence in sentences:
        words = sentence.split()
        grams = [" ".join(words[i : i + n]) for i in range(len(words) - n + 1)]
        seen.update(grams)
        total += len(grams)
    return len(seen) / max(total, 1)


def log_variance(accuracies: Sequence[float]) -> float | None:
    """The natural log of the population variance, or None when the accuracies tie."""
    return None if np.ptp(accuracies) < 1e-12 else math.log(np.var(accuracies))


def figures(sentences: Sequence[str], right_N: np.ndarray, corpus: Summary) -> Figures:
    """One condition's figures, given which sentences meet it and the backbone's training text."""
    words = [word for sentence in sentences for word in sentence.split()]
    return {
        "accuracy": float(np.mean(right_N)),
        "distinct_1": distinct(sentences, 1),
        "distinct_2": distinct(sentences, 2),
        "unique": len(set(sentences)) / len(sentences),
        "novel": float(np.mean(~hashes.contains(corpus.sentences, sentences))),
        "new_words": float(np.mean(~hashes.contains(corpus.words, words))),
        "stutter": float(np.mean(list(map(stutters, sentences)))),
    }


def summarise(runs: Sequence[Mapping[str, Figures]]) -> dict[str, Any]:
    """A task's row from each seed's figures by condition: the means, and the spread over seeds."""
    conditions = list(runs[0])
    names = list(runs[0][conditions[0]])
    table_SxCxF = np.array([[[run[c][name] for name in names] for c in conditions] for run in runs])

    def named(values_F: np.ndarray) -> Figures:
        return dict(zip(names, values_F.tolist(), strict=True))

    each = dict(zip(conditions, map(named, table_SxCxF.mean(axis=0)), strict=True))
    return {
        **named(table_SxCxF.mean(axis=(0, 1))),
        "log_variance": log_variance([figures["accuracy"] for figures in each.values()]),
        "spread": named(table_SxCxF.mean(axis=1).std(axis=0, ddof=1)) if len(runs) > 1 else None,
        "conditions": each,
    }
