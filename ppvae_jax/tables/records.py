"""JSON and Rasa's YAML as rows. What is nested within a row stays in its cells."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ppvae_jax.data.files import lines_of
from ppvae_jax.errors import UserError
from ppvae_jax.tables.columns import HEADINGS, LABEL_HEADINGS, TEXT_HEADINGS, Column
from ppvae_jax.tables.grid import SAMPLE, Grid, cell_of, check_limits, folded, limited
from ppvae_jax.tables.layout import HELD_OUT

_TRAINING = re.compile(r"(\w{1,20}[_-])?train(ing)?([_-]\w+)?", re.I)
_NOT_SPACE = re.compile(r"\S")


def looks_like_json(text: str, whole: bool) -> bool:
    """By its start, or with `whole` only if all of it parses, since prose may begin so too."""
    if not "".join(text[:1_000].split()).startswith(('{"', '[{"', '["', '[["')):
        return False
    try:
        return not whole or bool(_values(text))
    except (RecursionError, ValueError):
        return False


def read_json(text: str, name: str, paths: list[str]) -> Grid:
    """A file of one value, or of one on each line. The user has named the columns `paths`."""
    try:
        values = _values(text)
    except json.JSONDecodeError as error:
        raise UserError(f"Line {error.lineno} of {name} is not JSON: {error.msg}.") from error
    except ValueError as error:
        raise UserError(f"{name} has a number that is too large to read.") from error
    items = _items(values[0], paths) if len(values) == 1 else values
    kinds = {type(item) if isinstance(item, dict | list) else str for item in items if item}
    if len(kinds) > 1:
        raise UserError(f"{name} mixes kinds of rows. Make each an object with the same keys.")
    if kinds == {list}:
        return Grid(name, limited((list(map(cell_of, item or ())) for item in items), name))
    if kinds != {dict}:
        return Grid(name, [[cell_of(item)] for item in items], headed=False)
    keys = list(dict.fromkeys(key for item in items if item for key in item))
    check_limits(name, columns=len(keys), cells=len(keys) * len(items))
    header = [cell_of(key) if isinstance(key, str) else "" for key in keys]
    rows = ([cell_of(item.get(key)) for key in keys] if item else [] for item in items)
    return Grid(name, limited(itertools.chain([header], rows), name), headed=True)


def read_rasa(text: str, name: str) -> Grid:
    """Entities such as `[pizza](dish)` stay in the texts. Synonyms and lookups are no examples."""
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)  # It makes only strings: `yes` stays a name.
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"Line {mark.line + 1} of {name}" if mark else name
        raise UserError(f"{where} is not YAML that can be read.") from error
    if not (isinstance(document, dict) and isinstance(document.get("nlu"), list)):
        raise UserError(f"{name} is YAML, but has no `nlu` list as Rasa's has. Save it as .csv.")
    return Grid(name, limited(_intents(document["nlu"], name), name), headed=True)


def are_columns(lists: Mapping[Any, Any]) -> bool:
    """Whether a mapping is a table's columns by heading, and not texts by label."""
    if not all(isinstance(each, list | tuple) for each in lists.values()):
        return False
    keys = set(folded(map(str, lists)))
    texts = others = False
    for sample in (each[:SAMPLE] for each in lists.values()):
        column = Column(list(map(cell_of, sample)))
        if column.kind == "sentence" or column.is_prose or column.holds_tokens:
            texts = True
        # A label's texts may be of any kind, but they are strings, and seldom repeat.
        elif column.repeats or not all(isinstance(value, str) for value in sample):
            others = True
    headed = keys & TEXT_HEADINGS and keys & LABEL_HEADINGS
    return len(set(map(len, lists.values()))) == 1 and bool(headed or (texts and others))


def _values(text: str) -> list[Any]:
    values, decoder, place = [], json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, place):
        value, place = decoder.raw_decode(text, start.start())
        values.append(value)
    return values


def _items(value: Any, paths: list[str]) -> list[Any]:
    """The rows of one value. An object of no plain shape is one row, with paths for columns."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    if any(path.startswith(f"{key.casefold()}.") for path in paths for key in value):
        return [value]
    inner = {key: each for key, each in value.items() if each and isinstance(each, list | dict)}
    lists = {key: each for key, each in inner.items() if isinstance(each, list)}
    splits = [key for key in inner if HELD_OUT.fullmatch(key) or _TRAINING.fullmatch(key)]
    if splits and set(lists) <= set(splits):
        return [_record(row) | {"split": key} for key in splits for row in _items(inner[key], [])]
    objects = [each for each in value.values() if isinstance(each, dict)]
    if inner and len(objects) == len(value) and objects[0].keys() & objects[-1].keys():
        return _by_index_or_column(value, paths)
    if {"columns", "data"} <= lists.keys() and all(isinstance(r, list) for r in lists["data"]):
        headings = list(map(cell_of, lists["columns"]))  # pandas' orient="split".
        return [dict(zip(headings, row, strict=False)) for row in lists["data"]]
    if are_columns(value) or folded(value) == ["text"] == folded(lists):
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    tables = [each for each in lists.values() if isinstance(each[0], list | dict)]
    alike = len({str(sorted(_record(each[0]), key=str)) for each in lists.values()}) == 1
    grouped = alike and all(isinstance(each, list) for each in value.values())
    if grouped and (len(value) > 1 or not tables):
        key = "label" if all(len(_record(each[0])) == 1 for each in lists.values()) else "group"
        return [_record(row) | {key: group} for group, rows in lists.items() for row in rows]
    headed = HEADINGS.intersection(folded(value.keys() - inner.keys()))
    return tables[0] if len(tables) == 1 and not headed else [value]


def _record(row: Any) -> dict[Any, Any]:
    if isinstance(row, list):
        return dict(enumerate(row))
    return row if isinstance(row, dict) else {"text": row}


def _by_index_or_column(value: dict[str, dict[str, Any]], paths: list[str]) -> list[Any]:
    """An object of objects. Its headings are the keys that we know, or no numbers, or the fewer."""
    inner = list(dict.fromkeys(key for each in value.values() for key in each))
    first = next(iter(value.values()))
    if len(value) == 1 and any(isinstance(each, list | dict) for each in first.values()):
        return _items(first, paths)  # Only a wrapper.

    def as_headings(keys: list[str]) -> tuple[bool, bool, int]:
        known = HEADINGS.intersection(folded(keys))
        return bool(known), not all(map(str.isdecimal, keys)), -len(keys)

    if as_headings(inner) > as_headings(list(value)):
        labelled = LABEL_HEADINGS.intersection(folded(inner))
        groups = not labelled and all(isinstance(each, list) for each in first.values())
        return [{"label": key} | row if groups else row for key, row in value.items()]
    return [{key: cells[i] for key, cells in value.items() if i in cells} for i in inner]


def _intents(entries: list[Any], name: str) -> Iterator[list[str]]:
    """Examples are a block of lines that begin with a dash, or objects with a `text`."""
    yield ["text", "intent"]
    for entry in entries:
        if isinstance(entry, dict) and isinstance(intent := entry.get("intent"), str):
            if isinstance(examples := entry.get("examples", ""), str):
                lines = filter(None, map(str.strip, lines_of(examples)))
                examples = [line.removeprefix("-") for line in lines if not line.startswith("#")]
            for example in examples if isinstance(examples, list) else [examples]:
                if not isinstance(text := _record(example).get("text"), str):
                    raise UserError(f"In {name}, an example of {intent!r} has no text.")
                yield [cell_of(text.strip()), cell_of(intent)]
