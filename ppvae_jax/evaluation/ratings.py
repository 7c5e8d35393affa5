"""Human evaluation (section 6.2): a blind sheet for raters, and Table 3 from their filled ones."""

import collections
import pathlib
import random
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppvae_jax.data import sheets
from ppvae_jax.data.words import natural
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import files

QUESTIONS = ("fluency", "conditionality")
_ENDINGS = "", ".0", ",0", ".00", ",00"  # With which a spreadsheet program may save a mark.
_GUIDE = (
    "Mark each sentence from 1 (not at all) to 5 (fully). Fluency: does it read as if a person "
    "wrote it? Conditionality: does it meet its condition?"
)


class Source(NamedTuple):
    task: str
    method: str
    condition: str


def sheet_and_key(samples: Mapping[Source, Sequence[str]], seed: int) -> tuple[str, str]:
    """Two CSV texts. Ids begin with a hash of the sheet, so that no other sheet's key fits it."""
    items = [(source, s) for source, sentences in samples.items() for s in sentences]
    random.Random(seed).shuffle(items)
    stamp = files.fingerprint(items)[:6]
    sheet: list[Sequence[str]] = [[_GUIDE], ["id", "condition", "sentence", *QUESTIONS]]
    key: list[Sequence[str]] = [["id", *Source._fields]]
    for i, (source, sentence) in enumerate(items, 1):
        sheet.append([f"s{stamp}_{i}", source.condition, natural(sentence), "", ""])
        key.append([f"s{stamp}_{i}", *source])
    return sheets.as_csv(sheet), sheets.as_csv(key)


def read_key(path: pathlib.Path) -> dict[str, Source]:
    return {row[0]: Source(*row[1:]) for row in sheets.read_columns(path, ("id", *Source._fields))}


def read_marks(
    path: pathlib.Path,
    key: Collection[str],
    questions: Sequence[str] = QUESTIONS,
    scale: range = range(1, 6),
) -> np.ndarray:
    """One rater's marks [sentences, questions], in the key's order. An empty cell is NaN."""
    marks: dict[str, list[float]] = {}
    spelled = {f"{mark}{end}": mark for mark in scale for end in _ENDINGS}
    for name, *cells in sheets.read_columns(path, ("id", *questions)):
        if name not in key:
            raise UserError(
                f"{path} has the id {name!r}, which the key lacks. Is it the right key?"
            )
        if name in marks:
            raise UserError(
                f"{path} has the id {name} twice. Give each rater's sheet its own file."
            )
        if wrong := [cell for cell in cells if cell and cell not in spelled]:
            usable = f"a whole number from {scale[0]} to {scale[-1]}"
            raise UserError(f"{path} gives {name} the mark {wrong[0]!r}. Use {usable}.")
        marks[name] = [spelled.get(cell, np.nan) for cell in cells]
    marks_NxQ = np.array([marks.get(name, [np.nan] * len(questions)) for name in key], float)
    if np.isnan(marks_NxQ).all():
        raise UserError(f"{path} has no marks yet.")
    return marks_NxQ


def table(key: Mapping[str, Source], marks_RxNxQ: np.ndarray) -> list[list[str]]:
    """Headings, then each task and method's mean marks, then the R raters' agreement."""
    groups = collections.defaultdict(list)
    for i, source in enumerate(key.values()):
        groups[source.task, source.method].append(i)
    marks_QxRxN = marks_RxNxQ.transpose(2, 0, 1)
    rows = [[*group, *map(_mean, marks_QxRxN[..., groups[group]])] for group in sorted(groups)]
    alphas = ["none" if (a := agreement(marks)) is None else f"{a:.2f}" for marks in marks_QxRxN]
    return [["task", "method", *QUESTIONS], *rows, ["agreement", "", *alphas]]


def agreement(marks_RxN: np.ndarray) -> float | None:
    """Krippendorff's alpha on an interval scale: 1 is full agreement, and 0 that of chance.

    There is none unless some sentence was marked twice, and those marks are not all the same.
    """
    units = [unit for unit in _by_sentence(marks_RxN) if len(unit) > 1]
    if not units or not np.ptp(every := np.concat(units)):
        return None
    within = sum(len(unit) * unit.var(ddof=1) for unit in units) / len(every)
    return float(1 - within / every.var(ddof=1))


def _mean(marks_RxN: np.ndarray) -> str:
    """Over the sentences that have a mark, with its standard error and their number."""
    means_N = np.array([unit.mean() for unit in _by_sentence(marks_RxN) if len(unit)])
    if (count := len(means_N)) < 2:
        return f"{means_N[0]:.2f} (1)" if count else "none"
    return f"{means_N.mean():.2f} +/- {means_N.std(ddof=1) / count**0.5:.2f} ({count})"


def _by_sentence(marks_RxN: np.ndarray) -> list[np.ndarray]:
    return [marks_R[~np.isnan(marks_R)] for marks_R in marks_RxN.T]
