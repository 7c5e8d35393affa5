"""Whether a backbone can serve a condition, and what to tell the user if it cannot."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.runtime import console

_FOLDS = 5
_ROWS, _FEWEST_ROWS = 20_000, 20  # That the check uses: in all, and at least of each condition.
_RIDGE = 0.5  # Against latents whose mean variance is 1.
_BLURRED = 0.7  # A separation below which a plugin is often off condition.
_FOREIGN = 0.15  # The share of unknown words from which texts are not of the backbone's kind.
_TOO_LONG = 0.1  # The share of long examples that is worth a warning.


@dataclasses.dataclass(frozen=True)
class Report:
    """What `plug` found out about one condition."""

    examples: int  # Given,
    used: int  # and learned from: without repeats, empty or huge ones, and at most 5,000.
    separation: float | None  # 1 is perfect and 0.5 is chance. None with under five examples.
    unknown_words: float  # The share of its words that the backbone's corpus lacks.
    warnings: tuple[str, ...]


def report(
    backbone: Backbone, given: Sequence[str], used: Sequence[str], separation: float | None
) -> Report:
    ids, warnings = backbone.tokenizer.encode(used), []
    tokens, text = np.concat(ids), " ".join(used)
    made_up = backbone.summary.made_up_words(text) / len(text.split())
    # A script without spaces has no words to count. Its unknown characters are read as bytes.
    unknown = max(made_up, float(np.mean(tokens >= backbone.tokenizer.writable)))
    if unknown > _FOREIGN:
        warnings.append(
            "The backbone does not know many of the examples' words, or their language, and will "
            "write about other things. Make one from your own text with ppvae pretrain."
        )
    if np.mean([len(each) - 1 > backbone.max_tokens for each in ids]) > _TOO_LONG:
        warnings.append(
            f"Many examples are longer than the {backbone.max_tokens} tokens that this backbone "
            "writes. Split them into sentences, or make a backbone from them with ppvae pretrain."
        )
    if separation is None:
        warnings.append(f"Under {_FOLDS} distinct examples are too few to check. Add more.")
    elif separation < _BLURRED:
        warnings.append(
            "The backbone can hardly tell the examples from other text, so many results will "
            "miss. Add clearer examples, merge labels that overlap, or pretrain on more such text."
        )
    return Report(len(given), len(used), separation, unknown, tuple(warnings))


def warn(reports: Mapping[str, Report]) -> None:
    """Says each warning once, with the conditions that it is for."""
    for warning in dict.fromkeys(w for each in reports.values() for w in each.warnings):
        names = [name for name, each in reports.items() if warning in each.warnings]
        which = "all conditions" if len(names) == len(reports) > 1 else ", ".join(names)
        console.note(f"Warning for {which}: {warning}")


def separation(
    latents: Mapping[str, np.ndarray], others: Sequence[np.ndarray], pool_PxG: np.ndarray
) -> dict[str, float | None]:
    """How often a held-out example outscores a held-out negative: the area under the ROC curve.

    The scores are a ridge regression's, which takes a moment where the gates would have to train
    again. With no negatives, the pool stands in for them.
    """
    groups = [*latents.values(), *others]
    groups += [pool_PxG] * (len(groups) == 1)
    groups = [v[: max(_FEWEST_ROWS, _ROWS // len(groups))] for v in groups]
    x_NxG = np.concat(groups).astype(np.float64)
    x_NxG = (x_NxG - x_NxG.mean(axis=0)) / np.sqrt(x_NxG.var(axis=0).mean() + 1e-12)
    class_N = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    fold_N = np.arange(len(class_N)) % _FOLDS
    scored = [k for k, v in enumerate(latents.values()) if len(v) >= _FOLDS]

    areas: dict[int, list[float]] = {k: [] for k in scored}
    for fold in range(_FOLDS):
        train_N, test_N = fold_N != fold, fold_N == fold
        x_TxG = x_NxG[train_N] - x_NxG[train_N].mean(axis=0)
        covariance_GxG = x_TxG.T @ x_TxG / len(x_TxG) + _RIDGE * np.eye(x_TxG.shape[1])
        whitened_HxG = np.linalg.solve(covariance_GxG, x_NxG[test_N].T).T
        for k in scored:
            score_H = whitened_HxG @ x_TxG[class_N[train_N] == k].sum(axis=0)
            own_H = class_N[test_N] == k
            if not own_H.all():
                areas[k].append(_area(score_H[own_H], score_H[~own_H]))
    return {n: float(np.mean(areas[k])) if k in areas else None for k, n in enumerate(latents)}


def _area(positives: np.ndarray, negatives: np.ndarray) -> float:
    ranks = [np.sort(negatives).searchsorted(positives, side) for side in ("left", "right")]
    return float(np.mean(ranks) / len(negatives))
