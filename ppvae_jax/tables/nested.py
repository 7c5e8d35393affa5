"""Values within a cell. Each has a path of keys, such as `data.text`, even through lists."""

import collections
import itertools
from collections.abc import Iterator
from typing import Any

from ppvae_jax.tables.grid import Rows, cell_at, cell_of, items_of, limited, value_of

Path = tuple[str, ...]
_ROLES = "system", "developer", "user", "human", "assistant", "gpt", "model", "bot", "tool"
_DEEPEST = 20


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


def leaves(value: Any) -> list[Any]:
    """The items of lists within lists."""
    if isinstance(value, list):
        return list(itertools.chain.from_iterable(map(leaves, value)))
    return [] if value is None else [value]


def listed(value: Any) -> list[Any] | None:
    """A list, also one that is written as a text."""
    if isinstance(value, str):
        return items_of(value.strip())
    return value if isinstance(value, list) else None


def glue_of(lists: list[list[Any]]) -> str | None:
    """What joins each list to one text, if they hold its pieces or its words. None for texts."""
    if any(isinstance(item, list) for each in lists for item in each):
        return None
    texts = [list(map(cell_of, each)) for each in lists]
    seams = [a[-1:] + b[:1] for each in texts for a, b in itertools.pairwise(each)]
    if sum(" " in seam for seam in seams) >= len(seams) / 4:
        return ""
    return " " if sum(" " in item for each in texts for item in each) < len(seams) / 20 else None


def unpack(header: list[str], rows: Rows, place: int, name: str) -> tuple[list[str], Rows]:
    """One level of a column: a row for each item of its lists, and a column for each key."""
    pairs = [
        (row + [""] * (len(header) - len(row)), _keyed(item))
        for row in rows
        for value in [_keyed(value_of(cell_at(row, place)))]
        for item in listed(value) or [value or None]
    ]
    keys = list(dict.fromkeys(key for _, item in pairs if isinstance(item, dict) for key in item))

    def cells(item: Any) -> list[str]:
        return [cell_of(follow(item, (key,))) for key in keys] or [cell_of(item)]

    names = [f"{header[place]}.{key}" for key in keys] or header[place : place + 1]
    unpacked = ([*row[:place], *cells(item), *row[place + 1 :]] for row, item in pairs)
    return [*header[:place], *names, *header[place + 1 :]], limited(unpacked, name)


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
