"""Whether a backbone can serve a condition, and what to tell the user if it cannot."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data import hashes
from ppvae_jax.data.words import length_of
from ppvae_jax.runtime import console

_FOLDS = 5
_READ = 64  # Examples that the decoder reads.
_ELSEWHERE = (
    "For English on any subject, plug them with --from english. Or make a backbone from your own "
    "text with ppvae pretrain."
)
_ROWS, _FEWEST_ROWS = 20_000, 20  # That the check uses: in all, and at least of each condition.


@dataclasses.dataclass(frozen=True)
class Report:
    """What `Model.plug` found out about one condition.

    Attributes:
      examples: How many were given.
      used: How many it learned from: without repeats, blank or huge ones, and at most 5,000.
      separation: Of held-out examples from other text. 1 is perfect and 0.5 is chance. None with
        under five examples.
      unknown_words: The share of their words that the backbone's corpus lacks.
      warnings: Why its texts may be poor, and what to do.
    """

    examples: int
    used: int
    separation: float | None
    unknown_words: float
    warnings: tuple[str, ...]


def report(
    backbone: Backbone, given: Sequence[str], used: Sequence[str], separation: float | None
) -> Report:
    if not used:  # It has only a description.
        return Report(len(given), 0, None, 0.0, ())
    length_N, unwritable_N, _ = backbone.decoder.coverage(used)
    text = " ".join(used)
    made_up = backbone.summary.made_up_words([text])[0] / length_of(text)
    # A script without spaces has no words to count. Its unknown characters are read as bytes.
    unknown = max(made_up, float(np.average(unwritable_N, weights=length_N)))
    warnings = []
    if unknown > tuning.MOST_UNKNOWN:
        warnings.append(
            "The backbone does not know many of the examples' words, or their language, and will "
            f"write about other things. {_ELSEWHERE}"
        )
    elif _is_far(backbone, used[:_READ]):
        warnings.append(
            "The examples are far from the text that the backbone learned, so it will write about "
            f"other things, or nonsense. {_ELSEWHERE}"
        )
    if np.mean(length_N > 1) > tuning.MOST_TOO_LONG:
        warnings.append(
            "Many examples are longer than this backbone writes. Split them into sentences, or "
            "make a backbone from them with ppvae pretrain."
        )
    if len(used) < _FOLDS or separation is None:
        warnings.append(f"Under {_FOLDS} distinct examples are too few to check. Add more.")
    elif separation < tuning.LEAST_SEPARATION:
        warnings.append(
            "The backbone can hardly tell the examples from other text, so many results will "
            "miss. Add clearer examples, merge labels that overlap, or pretrain on more such text."
        )
    return Report(len(given), len(used), separation, unknown, tuple(warnings))


def _is_far(backbone: Backbone, texts: Sequence[str]) -> bool:
    """Such examples are the easiest to separate. But they surprise a decoder that was trained with
    blur, which is a language model of its corpus.
    """
    summary = backbone.summary
    learned_N = hashes.contains(summary.sentences, map(summary.words_of, texts))
    if not backbone.blurred or learned_N.mean() > 0.5:
        return False
    nats = np.average(backbone.decoder.nll(texts), weights=list(map(length_of, texts)))
    return bool(nats > tuning.MOST_NATS)


def warn(reports: Mapping[str, Report]) -> None:
    for line in warnings_of(reports):
        console.note(line)


def warnings_of(reports: Mapping[str, Report]) -> Iterator[str]:
    """Each warning once, with the conditions that it is for."""
    for warning in dict.fromkeys(w for each in reports.values() for w in each.warnings):
        names = [name for name, each in reports.items() if warning in each.warnings]
        which = "all conditions" if len(names) == len(reports) > 1 else ", ".join(names)
        yield f"Warning for {which}: {warning}"


def separation(
    latents: Mapping[str, np.ndarray], others: Sequence[np.ndarray], pool_PxZ: np.ndarray
) -> dict[str, float | None]:
    """How often a held-out example outscores a held-out negative: the area under the ROC curve.

    The scores are a ridge regression's, which takes a moment where the gates would have to train
    again. With no negatives, the pool stands in for them.
    """
    groups = [*latents.values(), *others]
    if len(groups) == 1:
        groups.append(pool_PxZ)
    groups = [v[: max(_FEWEST_ROWS, _ROWS // len(groups))] for v in groups]
    x_NxZ = np.concat(groups).astype(np.float64)
    x_NxZ = (x_NxZ - x_NxZ.mean(axis=0)) / np.sqrt(x_NxZ.var(axis=0).mean() + 1e-12)
    class_N = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    fold_N = np.arange(len(class_N)) % _FOLDS
    scored = [k for k, v in enumerate(latents.values()) if len(v) >= _FOLDS]

    areas: dict[int, list[float]] = {k: [] for k in scored}
    for fold in range(_FOLDS):
        train_N, test_N = fold_N != fold, fold_N == fold
        x_TxZ = x_NxZ[train_N] - x_NxZ[train_N].mean(axis=0)
        covariance_GxZ = x_TxZ.T @ x_TxZ / len(x_TxZ) + tuning.RIDGE * np.eye(x_TxZ.shape[1])
        whitened_HxZ = np.linalg.solve(covariance_GxZ, x_NxZ[test_N].T).T
        for k in scored:
            score_H = whitened_HxZ @ x_TxZ[class_N[train_N] == k].sum(axis=0)
            own_H = class_N[test_N] == k
            if not own_H.all():
                areas[k].append(_area(score_H[own_H], score_H[~own_H]))
    return {n: float(np.mean(areas[k])) if k in areas else None for k, n in enumerate(latents)}


def _area(positives: np.ndarray, negatives: np.ndarray) -> float:
    ranks = [np.sort(negatives).searchsorted(positives, side) for side in ("left", "right")]
    return float(np.mean(ranks) / len(negatives))
