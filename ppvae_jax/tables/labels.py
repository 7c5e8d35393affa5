"""The labels of each row: from one cell, from a list or a joined cell, or from 0/1 columns."""

import collections
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from ppvae_jax.errors import UserError
from ppvae_jax.tables.cells import is_missing, items_of
from ppvae_jax.tables.columns import NO, YES

_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")  # As a spreadsheet or pandas may write one.
_DECIMAL = re.compile(r"-?\d+,\d+")

Labels = tuple[str, ...]


def of_cells(cells: Sequence[str]) -> list[Labels]:
    """The labels in each cell of one column."""
    counts = collections.Counter(cells)
    parts = _parts([cell for cell in counts if not is_missing(cell)])
    weights = collections.Counter[str]()
    for cell, labels in parts.items():
        weights.update({label: counts[cell] for label in labels if not is_missing(label)})
    spelling = _spellings(weights)
    found = {
        cell: tuple(dict.fromkeys(spelling[label] for label in labels if label in spelling))
        for cell, labels in parts.items()
    }
    return [found.get(cell, ()) for cell in cells]


def of_yes_or_no(columns: Mapping[str, Sequence[str]], name: str) -> list[Labels]:
    """For each row, the headings of the columns in which it has a 1."""
    for heading, cells in columns.items():
        if odd := [c for c in set(cells) if c.casefold() not in YES | NO and not is_missing(c)]:
            raise UserError(
                f"In {name}, the column {heading!r} has {min(odd)!r}, but several columns of "
                "labels may hold only 0 and 1. Name the right ones with --label-column."
            )
    rows = list(zip(*columns.values(), strict=True))
    found = {
        row: tuple(
            label for label, cell in zip(columns, row, strict=True) if cell.casefold() in YES
        )
        for row in set(rows)
    }
    return [found[row] for row in rows]


def merged(labels: Iterable[str]) -> list[str]:
    """Gives labels that differ only in case, or as 1 does from 1.0, their commonest spelling."""
    labels = list(labels)
    spelling = _spellings(collections.Counter(labels))
    return [spelling[label] for label in labels]


def _spellings(counts: Mapping[str, int]) -> dict[str, str]:
    plain, totals = {}, collections.Counter[str]()
    for label, count in counts.items():
        whole = _WHOLE_NUMBER.fullmatch(label)
        plain[label] = whole[1] if whole else unicodedata.normalize("NFC", label)
        totals[plain[label]] += count
    commonest: dict[str, str] = {}
    for label, _ in totals.most_common():
        commonest.setdefault(label.casefold(), label)
    return {label: commonest[each.casefold()] for label, each in plain.items()}


def _parts(cells: Collection[str]) -> dict[str, list[str]]:
    """Each distinct cell as its labels."""
    lists = {cell: items for cell in cells if (items := items_of(cell)) is not None}
    if are_vectors(list(lists.values())):
        lists = {c: [str(i) for i, x in enumerate(items) if x in YES] for c, items in lists.items()}
    plain = [cell for cell in cells if cell not in lists]
    joiner = joiner_of(plain)
    parts = {cell: cell.split(joiner) if joiner else [cell] for cell in plain} | lists
    return {cell: [label.strip() for label in labels] for cell, labels in parts.items()}


def are_vectors(lists: list[list[str]]) -> bool:
    """Lists such as [0, 1, 0], with a place for each label."""
    lengths = set(map(len, lists))
    return len(lengths) == 1 and lengths != {1} and all(set(each) <= YES | NO for each in lists)


def joiner_of(cells: Collection[str]) -> str | None:
    """The mark between several labels in one cell."""
    return next((mark for mark in "|;," if _joins(mark, cells)), None)


def _joins(mark: str, cells: Collection[str]) -> bool:
    """Whether half of what the mark joins also comes in other cells. "Fees, rates" is one label."""
    if all(_DECIMAL.fullmatch(cell) for cell in cells):
        return False
    parts = {cell.casefold(): {p.strip() for p in cell.casefold().split(mark)} for cell in cells}
    seen = collections.Counter(part for each in parts.values() for part in each)
    joined = {p for c in parts if mark in c and not _WHOLE_NUMBER.fullmatch(c) for p in parts[c]}
    return 0 < len(joined) <= 2 * sum(seen[part] > 1 for part in joined)
