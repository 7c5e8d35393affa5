"""Whether a table has a header, and where."""

import collections

from ppvae_jax.errors import UserError
from ppvae_jax.tables.cells import WORDS, Kind, ends_a_sentence, is_missing, kind_of, word_count
from ppvae_jax.tables.columns import LABEL_HEADINGS, TEXT_HEADINGS, Column, columns_of, words_of
from ppvae_jax.tables.grid import Rows
from ppvae_jax.tables.reading import Reading

TOP = 10  # Rows in which a header may stand.
_SAMPLE = 2_000
_KNOWN = TEXT_HEADINGS | LABEL_HEADINGS


def header_row(rows: Rows, reading: Reading, name: str) -> int | None:
    """The index of the header among rows that are not empty, if there is one.

    It is the row with the most headings that we know or that the user named. Failing that, it is
    the first full row, if that is unlike the rows below. A title above it fills fewer cells.
    """
    given = [
        each.strip().casefold() for each in (reading.text_column, reading.label_column) if each
    ]
    sure = {"text", "label", *(each for each in given if not each.isdecimal())}
    top = [folded(row) for row in rows[:_SAMPLE]]
    filled = [sum(map(bool, row)) for row in top]
    if len(top) > 1 and top[1][0] and not top[0][0]:
        filled[0] += 1  # The heading over row numbers is empty.
    usual = collections.Counter(filled).most_common(1)[0][0]
    full = [i for i, count in enumerate(filled[:TOP]) if count >= min(usual, 2) or "text" in top[i]]

    def comes_again(i: int) -> bool:
        below = (row for row in top[i + 1 :] if row != top[i])  # Joined files repeat the header.
        return any(a == b for row in below for a, b in zip(top[i], row, strict=False) if a)

    def evidence(i: int) -> int:
        count = len(_KNOWN.intersection(top[i])) + 2 * len(sure.intersection(top[i]))
        under_rows = count and any(comes_again(j) for j in full if j < i)
        if under_rows and (count <= 3 or filled[i] > usual):
            return 0
        if count > 3 or not count:
            return count
        return 0 if comes_again(i) or (count == 1 and not _are_names(top[i])) else count

    if evidence(best := max(full, key=evidence, default=0)):
        return best
    if usual == 1:  # Of one column, the first text may be as short as a heading.
        return 0 if top[0][0].isidentifier() and _has_known_word(rows[0]) else None
    first = next((i for i in full if filled[i] >= usual), 0)
    if _counts_from_zero(top[first]):
        return first
    verdict = not comes_again(first) and _is_header(rows[first], rows[first + 1 :])
    if not verdict and first == 1 and filled[0] == len(top[0]) == len(top[1]) - 1 > 1:
        return 0 if _is_header(rows[0], rows[1:]) else None  # R gives its row names no heading.
    if verdict is None and not given:
        raise UserError(
            f"Cannot tell whether {rows[first][:3]} is the header of {name} or its first row. "
            "Pass --text-column: with the texts' heading if it is the header, or else with "
            "their column's number."
        )
    return first if verdict else None


def is_plain_header(row: list[str], reading: Reading) -> bool:
    """Whether a row has a heading for the texts and one for the labels."""
    cells = set(folded(row))
    texts = {*TEXT_HEADINGS, *_heading(reading.text_column)} & cells
    return bool(texts and {*LABEL_HEADINGS, *_heading(reading.label_column)} & cells - texts)


def folded(row: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in row]


def _heading(column: str | None) -> list[str]:
    return folded([column]) if column and not column.isdecimal() else []


def _counts_from_zero(row: list[str]) -> bool:
    """As pandas heads columns that have no names."""
    cells = [cell for cell in row if cell]
    return cells == list(map(str, range(len(cells))))


def _is_header(row: list[str], below: Rows) -> bool | None:
    """Of a row whose cells do not come again. None if it may be either."""
    if not below:
        return False
    if len(row) > len(below[0]) == len(below[-1]) and not _are_names(row):
        return False  # A text that a separator has cut.
    pairs = [(row[c.place].strip(), c) for c in columns_of((), below) if c.place < len(row)]
    pairs = [(cell, column) for cell, column in pairs if not is_missing(cell) and column.cells]
    if any(_is_unlike(cell, column) for cell, column in pairs):
        return True
    recased = any(
        c.repeats and _case(cell) not in set(map(_case, c.cells))
        for cell, c in pairs
        if _case(cell)
    )
    if not _are_names(row):
        return None if recased else False
    longest = max(map(word_count, row))
    if recased or _has_known_word(row) or (_one_case(row) and longest <= 2):
        return True
    return None if _one_case(row) or longest == 1 else False


def _is_unlike(cell: str, column: Column) -> bool:
    """Words over numbers or codes, or a question or a far longer phrase over labels."""
    if column.kind not in WORDS:
        return kind_of(cell) in WORDS and all(kind_of(c) not in WORDS for c in column.cells[:100])
    asks = cell.endswith(("?", ":")) and not any(c.endswith(("?", ":")) for c in column.cells)
    longer = word_count(cell) > max(map(word_count, column.cells)) + 2
    return column.kind == Kind.NAME and column.is_labels and (asks or longer)


def _has_known_word(row: list[str]) -> bool:
    return any(_KNOWN.intersection(words_of(cell)) for cell in row)


def _are_names(row: list[str]) -> bool:
    return all(
        word_count(c) <= 4 and len(c) <= 40 and not c.strip().isdecimal() and not ends_a_sentence(c)
        for c in row
    )


def _one_case(row: list[str]) -> bool:
    """Headings are capitalised alike. A text and its label seldom are."""
    return len({_case(cell) for cell in row} - {""}) <= 1


def _case(cell: str) -> str:
    letter = cell.strip()[:1]
    return "upper" if letter.isupper() else "lower" if letter.islower() else ""
