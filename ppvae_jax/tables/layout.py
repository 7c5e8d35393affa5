"""Where a table lies in its grid: its titles, its header, its splits, and rows that are broken."""

import collections
import re

from ppvae_jax.data.files import lines_of
from ppvae_jax.errors import UserError
from ppvae_jax.tables.columns import HEADINGS, LABEL_HEADINGS, Column, columns_of, words_of
from ppvae_jax.tables.grid import (
    FULL_STOPS,
    MISSING,
    SAMPLE,
    WORDS,
    Grid,
    Rows,
    cell_at,
    folded,
    is_filled,
    is_phrase,
    kind_of,
    sample_of,
    word_count,
)
from ppvae_jax.tables.table import Reading

HELD_OUT = re.compile(r"(\w{1,20}[_-])?(test(ing)?|val(id|idation)?|dev|eval)([_-]\w+)?", re.I)
TOP = 10  # Rows among which titles end.
_SURE = 4  # The evidence from which a row is the header, whatever the others are like.
_MOST_TRIED = 100  # Rows, as a header that was sorted down among the others.


def keep_body(grid: Grid, reading: Reading) -> None:
    """Takes the header from the grid's rows, and leaves only those that are to be read."""
    rows = list(filter(is_filled, grid.rows))
    grid.skipped["empty"] = len(grid.rows) - len(rows)
    if grid.headed:
        grid.header, *rows = grid.rows
    elif rows and grid.headed is None:
        top, titles = _find_header(rows, reading.columns(), grid.name)
        if top is not None:
            grid.header = header = rows[top]
            # Where files were joined, each brought its header, and maybe its byte-order mark.
            copies = header, ["\N{BYTE ORDER MARK}" + header[0], *header[1:]]
            below = rows[titles:]
            rows = [row for row in below if row not in copies]
            grid.skipped["above the header"] = titles
            grid.skipped["that repeat the header"] = len(below) - len(rows) - 1
    if not rows:
        raise UserError(f"{grid.name} has no texts.")
    grid.rows = rows
    if grid.separator:
        _rejoin(grid, grid.separator)
    if "split" in folded(grid.header):
        _keep_split(grid, reading.split)


def check_quotes(grid: Grid, text: Column, label: Column) -> None:
    """Refuses a text whose lines are rows, which two stray quotation marks have joined."""
    labels = {label.cell(row).strip() for row in grid.rows} - {""}
    for row in grid.rows:
        if "\n" not in (cell := text.cell(row)) and "\r" not in cell:
            continue
        lines = [line.split(grid.separator) for line in lines_of(cell) if line.strip()]
        before = label.place < text.place
        inner, place = (lines[1:], label.place) if before else (lines[:-1], label.place - len(row))
        if inner and all(len(x) > max(abs(place), 1) and x[place].strip() in labels for x in inner):
            raise UserError(
                f"In {grid.name}, the text that begins {cell[:40]!r} swallows the rows below it. "
                "Remove the stray quotation mark before it."
            )


def is_spaced(rows: Rows) -> bool:
    """Whether in most rows a space follows every separator, as it does in prose."""
    cut = [row for row in rows if len(row) > 1]
    return sum(all(cell.startswith(" ") for cell in row[1:]) for row in cut) > len(cut) / 2


def edges(rows: Rows) -> list[Column]:
    """The first cells and the last, which a separator within a text does not shift."""
    return [Column([row[place] for row in rows if len(row) > 1], place) for place in (0, -1)]


def _find_header(rows: Rows, named: list[str], name: str) -> tuple[int | None, int]:
    """Among rows that are not empty: the header's index, and how many titles come first.

    The header is the row with the most headings that we know or that the user `named`. Failing
    that, it is the first full row, if that is unlike the rest. Failing that, it was sorted down.
    """
    sure = {"text", "label", *(each for each in named if not each.isdecimal())}

    def evidence(i: int) -> int:
        cells = set(folded(rows[i]))
        count = len(HEADINGS & cells) + 2 * len(sure & cells)
        if {"generated", "confidence"} <= cells:  # As `augment` writes them.
            count += _SURE
        likely = count > 1 or (count and _are_headings(rows[i]))
        return count if count >= _SURE or (likely and not _comes_again(rows, i)) else 0

    filled = [sum(map(bool, folded(row))) for row in rows[:SAMPLE]]
    if len(rows) > 1 and rows[1][0].strip() and not rows[0][0].strip():
        filled[0] += 1  # The heading over row numbers is empty.
    usual = collections.Counter(filled).most_common(1)[0][0]
    top = range(min(TOP, len(rows)))
    full = [i for i in top if filled[i] >= min(usual, 2) or "text" in folded(rows[i])]
    first = next((i for i in full if filled[i] >= usual), 0)
    # A title, unlike a row, has no cell that comes again.
    last = next((i for i in full if _comes_again(rows, i)), TOP)
    if evidence(best := max((i for i in full if i <= last), key=evidence, default=0)):
        return best, best if _are_titles(rows[first:best], rows[best + 1 :]) else first
    verdict = _is_header(rows, first)
    if not verdict and first == 1 and filled[0] == len(rows[0]) == len(rows[1]) - 1 > 1:
        first, verdict = 0, bool(_is_header(rows, 0))  # R gives its row names no heading.
    if verdict:
        return first, first

    even = [i for i, row in enumerate(rows) if len(row) == len(rows[first])]
    short = {i for i in even if all(cell.count(" ") <= 1 for cell in rows[i])}
    for i in even:
        candidate = i in short or (named and not sure.isdisjoint(folded(rows[i])))
        if candidate and evidence(i) >= (1 if len(short) < len(rows) / 2 else _SURE):
            return i, min(i, first)
    odd = [i for i in _lone_rows(rows, even)[:_MOST_TRIED] if _is_header(rows, i)]
    if not named and (verdict is None or len(odd) == 1):
        raise UserError(
            f"Cannot tell whether {rows[first if verdict is None else odd[0]][:3]} is the header "
            f"of {name} or a row. Pass --text-column: with the texts' heading if it is the "
            "header, or else with their column's number."
        )
    return None, 0


def _comes_again(rows: Rows, i: int) -> bool:
    """Whether a cell is also in a row near by. Joined files repeat the whole header."""
    own, near = folded(rows[i]), rows[max(0, i - SAMPLE // 2) : i + SAMPLE]
    others = (cells for cells in map(folded, near) if cells != own)
    return any(a == b for cells in others for a, b in zip(own, cells, strict=False) if a)


def _lone_rows(rows: Rows, among: list[int]) -> list[int]:
    """Those whose label no other row has."""
    for column in (column for column in columns_of(rows) if column.repeats):
        counts = collections.Counter(cells := list(map(column.cell, rows)))
        return [i for i in among if cells[i] and counts[cells[i]] == 1]
    return []


def _are_titles(above: Rows, below: Rows) -> bool:
    """Rows above a header are none if each is like those below. In one column, three must be."""
    columns = columns_of(below)
    alike = all(kind_of(c.cell(row)) == c.kind for row in above for c in columns)
    return not (alike and len(above) >= (3 if len(columns) == 1 else 1))


def _is_header(rows: Rows, i: int) -> bool | None:
    """Whether a row is unlike the others. None if it may be a header or not."""
    row, others = rows[i], rows[i + 1 : i + SAMPLE] + rows[TOP if i < TOP else 0 : i][-SAMPLE:]
    if (cells := list(filter(None, folded(row)))) == list(map(str, range(len(cells)))):
        return True  # As pandas heads columns that have no names.
    if not others or _comes_again(rows, i):
        return False
    if len(row) > len(others[0]) == len(others[-1]) and not _are_headings(row):
        return False  # A text that a separator has cut.
    pairs = [(c.cell(row).strip(), c) for c in columns_of(others) if c.cells]
    pairs = [(cell, column) for cell, column in pairs if cell.casefold() not in MISSING]
    known = any(HEADINGS.intersection(words_of(cell)) for cell in row)
    if len(pairs) == 1:
        return _heads_one_column(*pairs[0], known)
    if any(_is_unlike(cell, column) for cell, column in pairs):
        return True
    recased = any(c.repeats and _case(x) not in {"", *map(_case, c.cells)} for x, c in pairs)
    if not _are_headings(row):
        return None if recased else False
    # Headings are capitalised alike. A text and its label seldom are.
    one_case, longest = len({*map(_case, row)} - {""}) <= 1, max(map(word_count, row))
    if recased or known or (one_case and longest <= 2):
        return True
    return None if one_case or longest == 1 else False


def _heads_one_column(cell: str, column: Column, known: bool) -> bool | None:
    """The first text may be as short as a heading, or ask as one does, but then so do others."""
    short = kind_of(cell) == "name" and is_phrase(cell)
    long = sum(kind_of(each) == "sentence" for each in column.cells) / max(len(column.cells), 4)
    if short and (known or (long == 1 and cell.isidentifier())):
        return True
    stops = all(each.endswith(FULL_STOPS) for each in column.cells)
    bare = short or (is_phrase(cell) and (stops or (known and word_count(cell) == 3)))
    return None if long > 0.75 and (bare or _asks(cell, column)) else False


def _is_unlike(cell: str, column: Column) -> bool:
    """Words over numbers or codes, or a question or a far longer phrase over labels."""
    if column.kind not in WORDS:
        return kind_of(cell) in WORDS and all(kind_of(c) not in WORDS for c in column.cells[:100])
    longer = word_count(cell) > max(map(word_count, column.cells)) + 2
    return column.kind == "name" and column.is_labels and (longer or _asks(cell, column))


def _asks(cell: str, column: Column) -> bool:
    return cell.endswith(("?", ":")) and not any(c.endswith(("?", ":")) for c in column.cells)


def _are_headings(row: list[str]) -> bool:
    return all(is_phrase(c) and len(c) <= 40 and not c.strip().isdecimal() for c in row)


def _case(cell: str) -> str:
    letter = cell.strip()[:1]
    return "upper" if letter.isupper() else "lower" if letter.islower() else ""


def _rejoin(grid: Grid, separator: str) -> None:
    """Mends the texts that an unquoted separator cut.

    That is safe in a table of just a text and a label, if the label is still plain to see.
    """
    header, rows, some = grid.header, grid.rows, sample_of(grid.rows)
    if header and all(len(row) == len(header) + 1 and row[-1][:1] != " " for row in some):
        names = Column([row[0] for row in some])
        if len(names.values) == len(some) and not names.is_prose and any(row[-1] for row in some):
            header.insert(0, "")  # Nothing was cut: R has left out the heading of its row names.
    width, room = (_extent(header), len(header)) if header else _widths(some)
    long = [row for row in rows if len(row) > width and _extent(row) > width]
    runs_on = sum(any(cell.startswith(" ") for cell in row[1:]) for row in long)
    few = len(long) <= len(rows) / 2
    if not (any(len(row) > room for row in long) or (runs_on and few)):
        return
    whole = [row[:2] for row in rows if len(row) == 2 or _extent(row) == 2]
    columns = columns_of(whole, header[:2])
    places = [c.place for c in columns if c.key in LABEL_HEADINGS or c.is_tags]
    safe = width == 2 and len(places) == 1 and (few or runs_on > len(long) / 2)
    known = set(folded(row[places[0]] for row in whole)) if safe else set()
    first = places == [0]  # Whether the label comes before its text.
    for row in long:
        cells = row[: _extent(row)]
        label = cells.pop(0 if first else -1)
        # A second label among the cells would be a list of them, typed without quotes.
        several = known.intersection(filter(None, folded(cells)))
        if not safe or several or not (first or label.strip().casefold() in known):
            raise UserError(
                f"In {grid.name}, the row that begins {row[0][:40]!r} has too many cells. Give "
                "each column a heading, and put quotes around a text that has the separator. If "
                "each line is one text, pass --separator none."
            )
        row[:] = [label, separator.join(cells)] if first else [separator.join(cells), label]
    grid.warnings.append(
        f"{len(long):,} row(s) of {grid.name} have an extra {separator!r}, which is read as a part "
        "of the text. If it begins another column, give that a heading."
    )


def _widths(rows: Rows) -> tuple[int, int]:
    """How many columns are in use, and how many cells a row has room for."""
    room = collections.Counter(map(len, rows)).most_common(1)[0][0]
    prose = is_spaced(rows) and sum(c.kind in WORDS for c in columns_of(rows)[:-1]) == room - 1
    if (prose or any(len(row) == 2 for row in rows)) and any(c.is_tags for c in edges(rows)):
        return 2, 2
    return collections.Counter(map(_extent, rows)).most_common(1)[0][0], room


def _extent(row: list[str]) -> int:
    """The number of cells, without the empty ones at the end."""
    return next((count for count in range(len(row), 0, -1) if row[count - 1].strip()), 0)


def _keep_split(grid: Grid, wanted: str | None) -> None:
    place = folded(grid.header).index("split")
    cells = [cell_at(row, place).strip() for row in grid.rows]
    known = ", ".join(dict.fromkeys(filter(None, cells)))
    if wanted:
        asked = set(folded([wanted] if wanted in cells else wanted.split(",")))
        if unknown := asked - set(folded(cells)):
            raise UserError(f"{grid.name} has no split {min(unknown)!r}. --split takes: {known}.")
        grid.rows = [row for row in grid.rows if cell_at(row, place).strip().casefold() in asked]
        grid.skipped["in other splits"] = len(cells) - len(grid.rows)
    elif held_out := ", ".join(filter(HELD_OUT.fullmatch, dict.fromkeys(cells))):
        grid.warnings.append(
            f"All splits of {grid.name} are read, so a model would learn from {held_out} too. "
            f"Choose among {known} with --split."
        )
