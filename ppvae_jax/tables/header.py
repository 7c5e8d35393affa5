"""Which row of a table is its header, if any, and which rows are only titles."""

import collections

from ppvae_jax.errors import UserError
from ppvae_jax.tables.columns import HEADINGS, SAMPLE, TEXT_HEADINGS, Column, columns_of, words_of
from ppvae_jax.tables.grid import (
    MISSING,
    WORDS,
    Kind,
    Rows,
    cell_at,
    ends_a_sentence,
    folded,
    kind_of,
    word_count,
)
from ppvae_jax.tables.table import Reading

TOP = 10  # Rows among which titles end.
_MOST_TRIED = 100  # Rows, as a header that was sorted down among the others.


def find_header(rows: Rows, reading: Reading, name: str) -> tuple[int | None, int]:
    """Among rows that are not empty: the header's index, and how many titles come first.

    The header is the row with the most headings that we know or that the user named. Failing
    that, it is the first full row, if that is unlike the rest. Failing that, it was sorted down.
    """
    given = folded(filter(None, (reading.text_column, reading.label_column)))
    sure = {"text", "label", *(each for each in given if not each.isdecimal())}
    filled = [sum(map(bool, folded(row))) for row in rows[:SAMPLE]]
    if len(rows) > 1 and rows[1][0].strip() and not rows[0][0].strip():
        filled[0] += 1  # The heading over row numbers is empty.
    usual = collections.Counter(filled).most_common(1)[0][0]
    top = range(min(TOP, len(rows)))
    full = [i for i in top if filled[i] >= min(usual, 2) or "text" in folded(rows[i])]
    first = next((i for i in full if filled[i] >= usual), 0)
    # A title, unlike a row, has no cell that comes again.
    titled = [i for i in full if not any(_comes_again(rows, j) for j in full if j < i)]

    def evidence(i: int) -> int:
        count = len(HEADINGS.intersection(cells := folded(rows[i]))) + 2 * len(sure & {*cells})
        count += 4 * ({"generated", "confidence"} <= {*cells})  # As `augment` writes them.
        likely = count > 3 or (count and (count > 1 or _are_names(rows[i])))
        return count if likely and (count > 3 or not _comes_again(rows, i)) else 0

    if evidence(best := max(titled, key=evidence, default=0)):
        return best, best if _are_titles(rows[first:best], rows[best + 1 :]) else first
    verdict = _is_header(rows, first)
    if not verdict and first == 1 and filled[0] == len(rows[0]) == len(rows[1]) - 1 > 1:
        first, verdict = 0, bool(_is_header(rows, 0))  # R gives its row names no heading.
    if verdict:
        return first, first

    short = [i for i, row in enumerate(rows) if all(cell.count(" ") <= 1 for cell in row)]
    short = [i for i in short if len(rows[i]) == len(rows[first])]
    named = (i for i, row in enumerate(rows) if len(sure) > 2 and sure & {*folded(row)})
    for i in filter(evidence, [*named, *short]):
        if len(short) < len(rows) / 2 or evidence(i) > 3:
            return i, first
    lone = [i for i in _lone_rows(rows) if len(rows[i]) == len(rows[first])]
    odd = [i for i in lone[:_MOST_TRIED] if _is_header(rows, i)]
    if not given and (verdict is None or len(odd) == 1):
        raise UserError(
            f"Cannot tell whether {rows[first if verdict is None else odd[0]][:3]} is the header "
            f"of {name} or a row. Pass --text-column: with the texts' heading if it is the "
            "header, or else with their column's number."
        )
    return None, 0


def is_text_heading(line: str) -> bool:
    """Whether it is one such as `text` or `review_text`."""
    return line.strip().isidentifier() and not TEXT_HEADINGS.isdisjoint(words_of(line))


def _comes_again(rows: Rows, i: int) -> bool:
    """Whether a cell is also in a row near by. Joined files repeat the whole header."""
    own, near = folded(rows[i]), rows[max(0, i - SAMPLE // 2) : i + SAMPLE]
    others = (cells for cells in map(folded, near) if cells != own)
    return any(a == b for cells in others for a, b in zip(own, cells, strict=False) if a)


def _lone_rows(rows: Rows) -> list[int]:
    """Those whose label no other row has."""
    for column in (column for column in columns_of((), rows) if column.repeats):
        counts = collections.Counter(cells := list(map(column.cell, rows)))
        return [i for i, cell in enumerate(cells) if cell and counts[cell] == 1]
    return []


def _are_titles(above: Rows, below: Rows) -> bool:
    """Rows above a header are none if each is like those below. In one column, three must be."""
    columns = columns_of((), below)
    alike = all(kind_of(cell_at(row, c.place)) == c.kind for row in above for c in columns)
    return not (alike and len(above) >= (3 if len(columns) == 1 else 1))


def _is_header(rows: Rows, i: int) -> bool | None:
    """Whether a row is unlike the others. None if it may be a header or not."""
    row, others = rows[i], rows[i + 1 : i + SAMPLE] + rows[TOP if i < TOP else 0 : i][-SAMPLE:]
    if (cells := list(filter(None, folded(row)))) == list(map(str, range(len(cells)))):
        return True  # As pandas heads columns that have no names.
    if not others or _comes_again(rows, i):
        return False
    if len(row) > len(others[0]) == len(others[-1]) and not _are_names(row):
        return False  # A text that a separator has cut.
    pairs = [(cell_at(row, c.place).strip(), c) for c in columns_of((), others) if c.cells]
    pairs = [(cell, column) for cell, column in pairs if cell.casefold() not in MISSING]
    known = any(HEADINGS.intersection(words_of(cell)) for cell in row)
    if len(pairs) == 1:
        return _heads_one_column(*pairs[0], known)
    if any(_is_unlike(cell, column) for cell, column in pairs):
        return True
    recased = any(c.repeats and _case(x) not in {"", *map(_case, c.cells)} for x, c in pairs)
    if not _are_names(row):
        return None if recased else False
    # Headings are capitalised alike. A text and its label seldom are.
    one_case, longest = len({*map(_case, row)} - {""}) <= 1, max(map(word_count, row))
    if recased or known or (one_case and longest <= 2):
        return True
    return None if one_case or longest == 1 else False


def _heads_one_column(cell: str, column: Column, known: bool) -> bool | None:
    """The first text may be as short as a heading, or ask as one does, but then so do others."""
    short = kind_of(cell) == Kind.NAME and not ends_a_sentence(cell)
    long = sum(kind_of(each) == Kind.SENTENCE for each in column.cells) / max(len(column.cells), 4)
    if short and (known or (long == 1 and cell.isidentifier())):
        return True
    bare = _are_names([cell]) and (short or all(map(ends_a_sentence, column.cells)))
    named = word_count(cell) == 3 and cell.split()[-1].casefold() in TEXT_HEADINGS
    return None if long > 0.75 and (bare or named or _asks(cell, column)) else False


def _asks(cell: str, column: Column) -> bool:
    return cell.endswith(("?", ":")) and not any(c.endswith(("?", ":")) for c in column.cells)


def _is_unlike(cell: str, column: Column) -> bool:
    """Words over numbers or codes, or a question or a far longer phrase over labels."""
    if column.kind not in WORDS:
        return kind_of(cell) in WORDS and all(kind_of(c) not in WORDS for c in column.cells[:100])
    longer = word_count(cell) > max(map(word_count, column.cells)) + 2
    return column.kind == Kind.NAME and column.is_labels and (longer or _asks(cell, column))


def _are_names(row: list[str]) -> bool:
    return all(
        word_count(c) <= 4 and len(c) <= 40 and not c.strip().isdecimal() and not ends_a_sentence(c)
        for c in row
    )


def _case(cell: str) -> str:
    letter = cell.strip()[:1]
    return "upper" if letter.isupper() else "lower" if letter.islower() else ""
