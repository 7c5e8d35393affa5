"""Values within a cell. Each has a path of keys, such as `data.text`, even through lists."""

import collections
import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from ppvae_jax.tables.grid import Grid, cell_at, cell_of, limited, sample_of, value_of

Path = tuple[str, ...]
NESTED = re.compile(r"""\[\s*[\[{]|\{\s*(["']).*?\1\s*:""")  # How JSON with JSON in it begins.
_ITEM = r"""(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|-?\d++(?:\.\d++)?+|true|false|null)"""
_LIST = re.compile(rf"\[\s*+(?:{_ITEM}[,\s]*+)*+\]")
_ROLES = "system", "developer", "user", "human", "assistant", "gpt", "model", "bot", "tool"
_DEEPEST = 20


def parsed(cell: str) -> Any:
    """The value of a cell that holds JSON, or else None."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return None


def items_of(value: Any) -> list[Any] | None:
    """Those of a list, or of a flat one that JSON, Python or NumPy has written. Or else None."""
    if not (isinstance(value, str) and _LIST.fullmatch(value.strip())):
        return value if isinstance(value, list) else None
    items = (item for item in re.findall(_ITEM, value) if item != "null")
    return [cell_of(parsed(item) or item[1:-1]) if item[0] in "'\"" else item for item in items]


def paths_in(value: Any, path: Path = ()) -> Iterator[Path]:
    """That of each value in an object, once for every time that it comes."""
    if isinstance(value := _keyed(value), list):
        for item in value:
            yield from paths_in(item, path)
    elif isinstance(value, dict) and len(path) < _DEEPEST:
        for key, item in value.items():
            yield (*path, key)
            yield from paths_in(item, (*path, key))


def follow(value: Any, path: Path) -> Any:
    """What is at the path, within a list for each list on the way."""
    if not path:
        return value
    if isinstance(value := _keyed(value), list):
        return [follow(item, path) for item in value]
    return follow(value.get(path[0]), path[1:]) if isinstance(value, dict) else None


def within(cell: str, path: Path) -> str:
    """What is at the path as a cell, with lists in lists made one."""
    value = follow(value_of(cell), path)
    return cell_of(_leaves(value) if isinstance(value, list) else value)


def glue_of(grid: Grid, place: int, path: Path) -> str | None:
    """What joins each of a column's lists to one text, if they hold its pieces or its words."""
    values = (follow(value_of(cell_at(row, place)), path) for row in sample_of(grid.rows))
    lists = [items_of(value) or [] for value in values]
    if any(isinstance(item, list) for each in lists for item in each):
        return None
    texts = [list(map(cell_of, each)) for each in lists]
    seams = [a[-1:] + b[:1] for each in texts for a, b in itertools.pairwise(each)]
    if sum(" " in seam for seam in seams) >= len(seams) / 4:
        return ""
    return " " if sum(" " in item for each in texts for item in each) < len(seams) / 20 else None


def unpack(grid: Grid, place: int) -> None:
    """One level of a column: a row for each item of its lists, and a column for each key."""
    grid.header += [""] * (place + 1 - len(grid.header))  # A table may have no headings.
    pairs = [
        (row + [""] * (len(grid.header) - len(row)), _keyed(item))
        for row in grid.rows
        for value in [_keyed(value_of(cell_at(row, place)))]
        for item in items_of(value) or [value or None]
    ]
    keys = list(dict.fromkeys(key for _, item in pairs if isinstance(item, dict) for key in item))
    if keys:
        name = grid.header[place] or place + 1
        grid.header[place : place + 1] = [f"{name}.{key}" for key in keys]

    def cells(item: Any) -> list[str]:
        return [cell_of(follow(item, (key,))) for key in keys] or [cell_of(item)]

    rows = ([*row[:place], *cells(item), *row[place + 1 :]] for row, item in pairs)
    grid.rows = limited(rows, grid.name)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, list):
        return [leaf for item in value for leaf in _leaves(item)]
    return [] if value is None else [value]


def _keyed(value: Any) -> Any:
    """A chat's turns are known by who speaks: `user`, `assistant`, `user_2`."""
    if not (isinstance(value, list) and value and all(isinstance(turn, dict) for turn in value)):
        return value
    turns, counts = {}, collections.Counter[str]()
    for turn in value:
        speaker = turn.get("role") or turn.get("from") or turn.get("speaker")
        if (role := str(speaker).lower()) not in _ROLES:
            return value
        counts[role] += 1
        turns[role if counts[role] == 1 else f"{role}_{counts[role]}"] = turn
    return turns
