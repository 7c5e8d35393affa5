"""The labels of each row: from one cell, from a list or a joined cell, or from 0/1 columns."""

import collections
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from ppvae_jax.errors import UserError
from ppvae_jax.tables.grid import MISSING, NO, YES, Grid, cell_of, folded, value_of
from ppvae_jax.tables.nested import NESTED, items_of, parsed
from ppvae_jax.tables.table import Labels, Reading, mark_of

_WHOLE_NUMBER = re.compile(r"\A(-?\d+)[.,]0{1,2}\Z")  # As a spreadsheet or pandas may write one.
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")


def of_cells(cells: Sequence[str], reading: Reading, grid: Grid) -> tuple[list[Labels], str]:
    """Those in each cell of one column, and the mark between two. Empty if it holds other JSON."""
    texts = {cell: " ".join(cell.split()) for cell in dict.fromkeys(cells)}
    lists = {cell: own for cell, text in texts.items() if (own := _listed(text)) is not None}
    if any(NESTED.match(text) for cell, text in texts.items() if cell not in lists):
        return [], ""
    if are_vectors(list(lists.values())):
        lists = {c: [str(i) for i, x in enumerate(items) if x in YES] for c, items in lists.items()}

    # Only a stored text may stand for no value, or be cut. A `ClassLabel`'s name does neither.
    plain = {c: texts[c] for c in texts if c not in lists and isinstance(value_of(c), str | None)}
    missing = _missing(set(plain.values()), reading, grid)
    kept = {cell: text for cell, text in plain.items() if text not in missing}
    joiner = _joiner(list(kept.values()), reading, grid)
    parts = {cell: [] if cell in plain else [text] for cell, text in texts.items()} | lists
    parts |= {cell: text.split(joiner) if joiner else [text] for cell, text in kept.items()}
    parts = {cell: [x for label in each if (x := label.strip())] for cell, each in parts.items()}

    spelling = spellings(label for cell in cells for label in parts[cell])
    found = {cell: tuple(dict.fromkeys(spelling[x] for x in parts[cell])) for cell in parts}
    spaced = joiner and any(f"{joiner} " in text for text in kept.values())
    return [found[cell] for cell in cells], f"{joiner} " if spaced else joiner


def of_yes_or_no(columns: Mapping[str, Sequence[str]], name: str) -> list[Labels]:
    """For each row, the headings of the columns in which it has a 1."""
    for heading, cells in columns.items():
        if odd := set(folded(set(cells))) - YES - NO - MISSING:
            raise UserError(
                f"In {name}, the column {heading!r} has {min(odd)!r}, but several columns of "
                "labels may hold only 0 and 1. Name the right ones with --label-column."
            )
    rows = list(zip(*columns.values(), strict=True))
    found = {row: _ticked(columns, row) for row in set(rows)}
    return [found[row] for row in rows]


def spellings(labels: Iterable[str]) -> dict[str, str]:
    """Gives labels that differ only in case, or as 1 does from 1.0, their commonest spelling."""
    plain, totals = {}, collections.Counter[str]()
    for label, count in collections.Counter(labels).items():
        plain[label] = unicodedata.normalize("NFC", _WHOLE_NUMBER.sub(r"\1", label))
        totals[plain[label]] += count
    commonest = {label.casefold(): label for label, _ in reversed(totals.most_common())}
    return {label: commonest[each.casefold()] for label, each in plain.items()}


def are_vectors(lists: list[list[str]]) -> bool:
    """Lists such as [0, 1, 0], with a place for each label."""
    lengths = set(map(len, lists))
    return len(lengths) == 1 and lengths != {1} and all(set(each) <= YES | NO for each in lists)


def _ticked(names: Iterable[str], cells: Iterable[str]) -> Labels:
    return tuple(name for name, cell in zip(names, folded(cells), strict=True) if cell in YES)


def _listed(cell: str) -> list[str] | None:
    """The labels of a list, of an object of 0 and 1, or of an object that holds just one list."""
    if not (cell.startswith("{") and isinstance(value := parsed(cell), dict)):
        return items_of(cell)
    inner = list(map(cell_of, value.values()))
    if set(folded(inner)) <= YES | NO | {""}:
        return list(_ticked(map(cell_of, value), inner))
    return items_of(inner[0]) if len(inner) == 1 else None


def _missing(texts: set[str], reading: Reading, grid: Grid) -> set[str]:
    """Those that mean no label. NA is also a name, so it needs numbers or another such sign."""
    if reading.missing:
        words = [] if reading.missing == "none" else folded(reading.missing.split(","))
        return {text for text in texts if text.casefold() in words}
    found = {text for text in texts if text.casefold() in MISSING}
    na = {text for text in found if text.casefold() == "na"}
    # A format with headings of its own also has a null of its own.
    if na and (grid.headed or (found == na and not all(map(_NUMBER.fullmatch, texts - na)))):
        found -= na
        grid.warnings.append(f"{min(na)!r} is read as a label. If it is none, pass --missing NA.")
    if said := ", ".join(map(repr, sorted(found - {""}))):
        grid.warnings.append(f"{said} is read as no label. If it is one, pass --missing none.")
    return found


def _joiner(texts: list[str], reading: Reading, grid: Grid) -> str:
    if (given := mark_of(reading.label_separator)) is not None:
        return given
    if joiner := next((mark for mark in "|;,#" if _joins(mark, texts)), ""):
        grid.warnings.append(
            f"A cell such as {next(text for text in texts if joiner in text)!r} is cut at "
            f"{joiner!r} into several labels. To keep each whole, pass --label-separator none."
        )
    return joiner


def _joins(mark: str, cells: Collection[str]) -> bool:
    """Whether half of what the mark joins also comes in other cells. "Fees, rates" is one label.

    As # is also within names, such as C# and FOOD#PRICE, its parts must come alone.
    """
    if all(_NUMBER.fullmatch(cell) and mark in cell for cell in cells):
        return False
    parts = {cell: set(folded(cell.split(mark))) for cell in folded(cells)}
    seen = collections.Counter(part for each in parts.values() for part in each)
    joined = {p for c in parts if mark in c and not _WHOLE_NUMBER.match(c) for p in parts[c]}
    again = {part for part in joined if (part in parts if mark == "#" else seen[part] > 1)}
    return 0 < len(joined) <= 2 * len(again) and not (mark == "#" and "" in joined)
