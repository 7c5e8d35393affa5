"""The figures of section 5.5, and more that show repetition, copying and gibberish."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ppvae_jax.backbone.protocols import Summary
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


def log_variance(accuracies: np.ndarray) -> float | None:
    """The natural log of the population variance, or None when the accuracies tie or are NaN."""
    return math.log(np.var(accuracies)) if np.ptp(accuracies) >= 1e-12 else None


def figures(sentences: Sequence[str], right_N: np.ndarray, corpus: Summary) -> Figures:
    """One condition's figures, given which sentences meet it and the backbone's training text.

    With no judge, `right_N` is empty and the accuracy is NaN, which `summarise` turns into None.
    """
    words = [word for sentence in sentences for word in sentence.split()]
    return {
        "accuracy": float(np.mean(right_N)) if len(right_N) else math.nan,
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
    # Seeds by conditions by figures.
    table_SxCxF = np.array([[[run[c][name] for name in names] for c in conditions] for run in runs])

    def named(values_F: np.ndarray) -> dict[str, float | None]:
        values = (None if math.isnan(value) else value for value in values_F.tolist())
        return dict(zip(names, values, strict=True))

    def by_condition(table_CxF: np.ndarray) -> dict[str, Any]:
        return dict(zip(conditions, map(named, table_CxF), strict=True))

    return {
        **named(table_SxCxF.mean(axis=(0, 1))),
        "log_variance": log_variance(table_SxCxF.mean(axis=0)[:, names.index("accuracy")]),
        "spread": named(table_SxCxF.mean(axis=1).std(axis=0, ddof=1)) if len(runs) > 1 else None,
        "conditions": by_condition(table_SxCxF.mean(axis=0)),
        "runs": list(map(by_condition, table_SxCxF)) if len(runs) > 1 else None,
    }


def confusion(runs: Sequence[Mapping[str, Sequence[str]]]) -> dict[str, Figures]:
    """For each condition, the share of its sentences that got each verdict, over all seeds."""
    shares = {}
    for condition in runs[0]:
        names, counts = np.unique_counts([said for run in runs for said in run[condition]])
        shares[condition] = dict(zip(names.tolist(), (counts / counts.sum()).tolist(), strict=True))
    return shares


def paired_test(rows: Sequence[Mapping[str, Any]], method: str, other: str) -> Figures | None:
    """Section 6.1's test: does Distinct-2 differ between two methods, by condition and seed?"""

    def values(name: str) -> list[float]:
        runs = [run for r in rows if r["method"] == name for run in r["runs"] or [r["conditions"]]]
        return [figures["distinct_2"] for run in runs for figures in run.values()]

    if not (values(method) and values(other)):
        return None
    differences = np.subtract(values(method), values(other))
    if np.ptp(differences) == 0:  # With no spread there is no test.
        return None
    from scipy import stats  # Slow to import.

    p = float(stats.ttest_1samp(differences, 0).pvalue)
    return {"difference": float(differences.mean()), "p": p, "pairs": len(differences)}
