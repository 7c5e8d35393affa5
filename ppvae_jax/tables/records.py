"""JSON as rows: records, lists or strings; pandas' orients; texts by label; or splits of these."""

import itertools
import json
import re
from typing import Any

from ppvae_jax.errors import UserError
from ppvae_jax.tables import splits
from ppvae_jax.tables.columns import LABEL_HEADINGS, TEXT_HEADINGS
from ppvae_jax.tables.grid import Grid, cell_of, check_shape, limited

_NOT_SPACE = re.compile(r"\S")


def looks_like_json(text: str, whole: bool) -> bool:
    """By its start, or with `whole` only if all of it parses, since prose may begin so too."""
    if not "".join(text[:1_000].split()).startswith(('{"', '[{"', '["', '[["')):
        return False
    try:
        return not whole or bool(_values(text))
    except (RecursionError, ValueError):
        return False


def read_json(text: str, name: str, split: str | None) -> Grid:
    """A file of one value, or of one on each line."""
    try:
        values = _values(text)
        if len(values) != 1:
            return _grid(values, name)
        if not (parts := _splits(values[0])):
            return _grid(_items(values[0]), name)
    except json.JSONDecodeError as error:
        raise UserError(f"Line {error.lineno} of {name} is not JSON: {error.msg}.") from error
    except (RecursionError, ValueError) as error:
        raise UserError(f"{name} has JSON that is too deep or too large to read.") from error
    chosen, warnings = splits.choose(parts, split, name)
    items = [item for key, part in parts.items() if key in chosen for item in part]
    skipped = (("in other splits", sum(map(len, parts.values())) - len(items)),)
    return _grid(items, name)._replace(
        obeyed=frozenset({"split"}), skipped=skipped, warnings=tuple(warnings)
    )


def _values(text: str) -> list[Any]:
    values, decoder, place = [], json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, place):
        value, place = decoder.raw_decode(text, start.start())
        values.append(value)
    return values


def _splits(value: Any) -> dict[str, list[Any]]:
    """The rows of each split, if the object's lists all have names such as train and test."""
    if not isinstance(value, dict):
        return {}
    lists = [key for key, each in value.items() if isinstance(each, list)]
    named = [key for key in value if splits.is_split(key) and isinstance(value[key], list | dict)]
    return {key: _items(value[key]) for key in named} if set(lists) <= set(named) else {}


def _items(value: Any) -> list[Any]:
    """The rows of one value."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if value and all(isinstance(each, dict) for each in value.values()):
        return _by_index_or_column(value)
    lists = {key: each for key, each in value.items() if isinstance(each, list)}
    if {"columns", "data"} <= lists.keys() and all(isinstance(r, list) for r in lists["data"]):
        headings = list(map(cell_of, lists["columns"]))  # pandas' orient="split".
        return [dict(zip(headings, row, strict=False)) for row in lists["data"]]
    headed = {"text", *LABEL_HEADINGS}.intersection(map(str.casefold, lists))
    even = len(lists) == len(value) and len(set(map(len, lists.values()))) == 1
    if not (headed and even):
        if records := [(key, x) for key in lists for x in lists[key] if isinstance(x, dict)]:
            bare = len(lists) > 1 and all(len(record) == 1 for _, record in records)
            return [{"label": key} | record if bare else record for key, record in records]
        if _holds_no_text(value) and (rows := _lists_in(lists)):
            return rows
    if len(lists) < len(value):
        return [value]
    labels = any(len(set(map(str, each))) <= len(each) / 2 for each in lists.values())
    if even and (headed or labels):
        return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
    return [{"text": text, "label": key} for key, texts in lists.items() for text in texts]


def _holds_no_text(value: dict[str, Any]) -> bool:
    return not TEXT_HEADINGS.intersection(k.casefold() for k in value if isinstance(value[k], str))


def _lists_in(lists: dict[str, list[Any]]) -> list[Any]:
    return [row for each in lists.values() for row in each if isinstance(row, list)]


def _by_index_or_column(value: dict[str, dict[str, Any]]) -> list[Any]:
    """An object of objects. Its headings are the keys that we know, or no numbers, or the fewer."""
    inner = list(dict.fromkeys(key for each in value.values() for key in each))
    first = next(iter(value.values()))
    if len(value) == 1 and all(isinstance(each, list | dict) for each in first.values()):
        return _items(first)  # Only a wrapper.

    def as_headings(keys: list[str]) -> tuple[bool, bool, int]:
        known = (TEXT_HEADINGS | LABEL_HEADINGS).intersection(map(str.casefold, keys))
        return bool(known), not all(map(str.isdecimal, keys)), -len(keys)

    if as_headings(inner) > as_headings(list(value)):
        labelled = LABEL_HEADINGS.intersection(map(str.casefold, inner))
        groups = not labelled and all(isinstance(each, list) for each in first.values())
        return [{"label": key} | row if groups else row for key, row in value.items()]
    rows: dict[str, dict[str, Any]] = {index: {} for index in inner}
    for heading, cells in value.items():
        for index, cell in cells.items():
            rows[index][heading] = cell
    return list(rows.values())


def _grid(items: list[Any], name: str) -> Grid:
    kinds = {type(item) if isinstance(item, dict | list) else str for item in items if item}
    if len(kinds) > 1:
        raise UserError(f"{name} mixes kinds of rows. Make each an object with the same keys.")
    if kinds == {dict}:
        keys = list(dict.fromkeys(key for item in items if item for key in item))
        check_shape(len(keys), len(keys) * len(items), name)
        rows = ([cell_of(item.get(key)) for key in keys] if item else [] for item in items)
        header = list(map(cell_of, keys))
        return Grid(limited(itertools.chain([header], rows), name), "JSON", header=True)
    if kinds == {list}:
        return Grid(limited((list(map(cell_of, item or ())) for item in items), name), "JSON")
    return Grid([[cell_of(item)] for item in items], "a list of texts", header=False)
