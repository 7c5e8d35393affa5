"""Blind readings by people: section 6.2's ratings, and sense, which no score that we know can see.

Readers get a sheet of texts to mark. Its key, which they do not get, says where each came from.
"""

import collections
import pathlib
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppvae_jax.errors import UserError
from ppvae_jax.runtime import files
from ppvae_jax.tables.output import as_csv
from ppvae_jax.tables.read import read_columns

_ENDINGS = "", ".0", ",0", ".00", ",00"  # With which a spreadsheet program may save a mark.


class Survey(NamedTuple):
    shown: Sequence[str]  # The sheet's columns,
    questions: Sequence[str]  # and its empty ones.
    hidden: Sequence[str]  # The key's columns.
    scale: range
    guide: str


RATING = Survey(
    shown=("condition", "sentence"),
    questions=("fluency", "conditionality"),
    hidden=("task", "method", "condition"),
    scale=range(1, 6),
    guide="Mark each sentence from 1 (not at all) to 5 (fully). Fluency: does it read as if a "
    "person wrote it? Conditionality: does it meet its condition?",
)
SENSE = Survey(
    shown=("text",),
    questions=("sense",),
    hidden=("source",),
    scale=range(3),
    guide="Mark each text. 2: sound, a person could well have written it. Casual wording, small "
    "typos and missing context are fine. 1: understandable, but clearly off: grammar that no "
    "person would use, a wrong word, or it contradicts itself. 0: nonsense.",
)


def sheet_and_key(survey: Survey, items: Sequence[Mapping[str, str]]) -> tuple[str, str]:
    """Two CSV texts. Ids begin with a hash of the sheet, so that no other sheet's key fits it."""
    stamp = files.fingerprint(items)[:6]
    rows = [{"id": f"s{stamp}_{i}", **item} for i, item in enumerate(items, 1)]

    def table(*headings: str) -> list[Sequence[str]]:
        return [headings, *([row.get(heading, "") for heading in headings] for row in rows)]

    sheet = [[survey.guide], *table("id", *survey.shown, *survey.questions)]
    return as_csv(sheet), as_csv(table("id", *survey.hidden))


def rating_table(key: pathlib.Path, filled: Sequence[pathlib.Path]) -> list[list[str]]:
    """Table 3: headings, then each task and method's mean marks, then the raters' agreement."""
    groups = _read(RATING, key, filled, by=("task", "method"))
    rows = [[*group, *map(_mean, marks_QxRxN)] for group, marks_QxRxN in groups.items()]
    alphas = map(agreement, np.concat(list(groups.values()), axis=2))
    last = ["agreement", "", *("none" if alpha is None else f"{alpha:.2f}" for alpha in alphas)]
    return [["task", "method", *RATING.questions], *rows, last]


def sense_shares(key: pathlib.Path, filled: Sequence[pathlib.Path]) -> dict[str, dict[str, float]]:
    """Each source's number of marks, and the shares of them that say sound and nonsense."""
    found = {}
    for (source,), marks_1xRxN in _read(SENSE, key, filled, by=("source",)).items():
        if len(marks := marks_1xRxN[~np.isnan(marks_1xRxN)]):
            sound, nonsense = float(np.mean(marks == 2)), float(np.mean(marks == 0))
            found[source] = {"marks": len(marks), "sound": sound, "nonsense": nonsense}
    return found


def agreement(marks_RxN: np.ndarray) -> float | None:
    """Krippendorff's alpha on an interval scale: 1 is full agreement, and 0 that of chance.

    There is none unless some sentence was marked twice, and those marks are not all the same.
    """
    units = [unit for unit in _by_sentence(marks_RxN) if len(unit) > 1]
    if not units or not np.ptp(every := np.concat(units)):
        return None
    within = sum(len(unit) * unit.var(ddof=1) for unit in units) / len(every)
    return float(1 - within / every.var(ddof=1))


def _read(
    survey: Survey, key: pathlib.Path, filled: Sequence[pathlib.Path], by: Sequence[str]
) -> dict[tuple[str, ...], np.ndarray]:
    """Marks [questions, readers, texts], for each value of the key's columns `by`. None is NaN."""
    if len({path.resolve() for path in filled}) < len(filled):
        raise UserError("A sheet is named twice, and would agree with itself.")
    group_of = {name: tuple(group) for name, *group in read_columns(key, ("id", *by))}
    readers = [_marks(survey, path, group_of) for path in filled]
    blank = [np.nan] * len(survey.questions)
    groups = collections.defaultdict(list)
    for name, group in group_of.items():
        groups[group].append([marks.get(name, blank) for marks in readers])
    return {group: np.array(groups[group], float).T for group in sorted(groups)}


def _marks(survey: Survey, path: pathlib.Path, ids: Collection[str]) -> dict[str, list[float]]:
    """One reader's, by id. Readers may divide a sheet among them, and leave cells empty."""
    marks: dict[str, list[float]] = {}
    spelled = {f"{mark}{end}": mark for mark in survey.scale for end in _ENDINGS}
    for name, *cells in read_columns(path, ("id", *survey.questions)):
        if name not in ids:
            raise UserError(f"{path} has the id {name!r}, but the key lacks it. Use the right key.")
        if name in marks:
            raise UserError(f"{path} has the id {name} twice. Give each rater a file of their own.")
        if wrong := [cell for cell in cells if cell and cell not in spelled]:
            usable = f"a whole number from {survey.scale[0]} to {survey.scale[-1]}"
            raise UserError(f"{path} gives {name} the mark {wrong[0]!r}. Use {usable}.")
        marks[name] = [spelled.get(cell, np.nan) for cell in cells]
    if np.isnan(list(marks.values())).all():
        raise UserError(f"{path} has no marks yet.")
    return marks


def _mean(marks_RxN: np.ndarray) -> str:
    """Over the sentences that have a mark, with its standard error and their number."""
    means_N = np.array([unit.mean() for unit in _by_sentence(marks_RxN) if len(unit)])
    if (count := len(means_N)) < 2:
        return f"{means_N[0]:.2f} (1)" if count else "none"
    return f"{means_N.mean():.2f} +/- {means_N.std(ddof=1) / count**0.5:.2f} ({count})"


def _by_sentence(marks_RxN: np.ndarray) -> list[np.ndarray]:
    return [marks_R[~np.isnan(marks_R)] for marks_R in marks_RxN.T]
