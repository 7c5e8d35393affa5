"""Rasa's training data in YAML, as a row for each example of an intent."""

import re
from collections.abc import Iterator
from typing import Any

from ppvae_jax.data.files import lines_of
from ppvae_jax.errors import UserError
from ppvae_jax.tables.grid import Grid, cell_of, limited

_NLU = re.compile(r"^nlu: *\r?\n\s*[-#]", re.M)


def looks_like_rasa(text: str) -> bool:
    return bool(_NLU.search(text[:1_000]))


def read_rasa(text: str, name: str) -> Grid:
    """Entities such as `[pizza](dish)` stay in the texts. Synonyms and lookups are no examples."""
    import yaml

    try:
        document = yaml.load(text, yaml.BaseLoader)  # It makes only strings: `yes` stays a name.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"Line {mark.line + 1} of {name}" if mark else name
        raise UserError(f"{where} is not YAML that can be read.") from error
    if not (isinstance(document, dict) and isinstance(document.get("nlu"), list)):
        raise UserError(f"{name} is YAML, but has no `nlu` list as Rasa's has. Save it as .csv.")
    return Grid(limited(_rows(document["nlu"], name), name), "Rasa's YAML", header=True)


def _rows(entries: list[Any], name: str) -> Iterator[list[str]]:
    yield ["text", "intent"]
    for entry in entries:
        if isinstance(entry, dict) and isinstance(intent := entry.get("intent"), str):
            for example in _examples(entry.get("examples", "")):
                if not isinstance(example, str):
                    raise UserError(f"In {name}, an example of {intent!r} has no text.")
                yield [cell_of(example), cell_of(intent)]


def _examples(examples: Any) -> list[Any]:
    """A block of lines that begin with a dash, or a list of objects with a `text`."""
    if isinstance(examples, str):
        lines = map(str.strip, lines_of(examples))
        return [line.removeprefix("-") for line in lines if line and not line.startswith("#")]
    listed = examples if isinstance(examples, list) else [examples]
    return [each.get("text") if isinstance(each, dict) else each for each in listed]
