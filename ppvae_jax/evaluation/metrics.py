"""The figures of section 5.5, and two more that show repetition and copying."""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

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


def hashes(sentences: Iterable[str]) -> np.ndarray:
    """Eight bytes a sentence, to look sentences up in a corpus without holding it."""
    digests = (hashlib.blake2b(s.encode(), digest_size=8).digest() for s in sentences)
    return np.fromiter(map(int.from_bytes, digests), np.uint64)


def figures(sentences: Sequence[str], right_N: np.ndarray, corpus: np.ndarray | None) -> Figures:
    """One condition's figures. `corpus` is the training split's sorted `hashes`, if at hand."""
    result = {
        "accuracy": float(np.mean(right_N)),
        "distinct_1": distinct(sentences, 1),
        "distinct_2": distinct(sentences, 2),
        "unique": len(set(sentences)) / len(sentences),
    }
    if corpus is not None:
        own = hashes(sentences)
        result["novel"] = float(np.mean(corpus.take(corpus.searchsorted(own), mode="clip") != own))
    return result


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
