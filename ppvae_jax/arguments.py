"""Checks of the arguments that several calls take. Each error names its argument."""

import math
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ppvae_jax.data.words import MAX_CHARACTERS
from ppvae_jax.errors import UserError, wrong_argument


def check_flags(**given: Any) -> None:
    for name, value in given.items():
        if not (isinstance(value, numbers.Integral | np.bool_ | None) and value in (0, 1, None)):
            raise wrong_argument(name, value, "True or False")


def check_range(name: str, value: float, least: float, most: float, whole: bool = False) -> None:
    kind, what = (numbers.Integral, "whole number") if whole else (numbers.Real, "number")
    if not (isinstance(value, kind) and least <= value <= most):
        until = "" if most == math.inf else f" to {most:,.10g}"
        raise wrong_argument(name, value, f"a {what} from {least:g}{until}")


def check_seed(seed: int) -> None:
    check_range("seed", seed, 0, 2**31 - 1, whole=True)


def positive(name: str, value: Any) -> float:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise wrong_argument(name, value, "a number above 0")
    return float(value)


def path(name: str, value: Any) -> str:
    if not (isinstance(value, str | os.PathLike) and os.fspath(value)) or "\0" in str(value):
        raise wrong_argument(name, value, "a path")
    return os.fsdecode(value)


def names(name: str, value: Any) -> list[str]:
    """Of conditions: none, one or several. Within a list, a label may be a number."""
    if value is None or isinstance(value, str):
        return [] if value is None else [value]
    if not isinstance(value, Iterable) or isinstance(value, bytes):
        raise wrong_argument(name, value, "a condition's name, or a list of names. The count is n")
    return list(map(str, value))


def is_frame(value: Any) -> bool:
    """A DataFrame, a `Dataset` or the like."""
    return hasattr(value, "columns") or hasattr(value, "column_names")


def listed(name: str, texts: Any) -> list[str]:
    """A string would pass for a list of its characters, and a table for one of its headings."""
    _refuse_file(name, texts, "list of strings", ".texts")
    if isinstance(texts, Mapping) or is_frame(texts):
        raise UserError(f'{name} is a whole table. Pass one column of it, as in table["text"].')
    if not isinstance(texts, Iterable):
        raise wrong_argument(name, texts, "a list of strings")
    found = list(texts)
    if odd := [text for text in found if not isinstance(text, str)]:
        raise UserError(f"Expected a text in {name}, but got {odd[0]!r:.40}.")
    return [text if text.isascii() else text.encode(errors="replace").decode() for text in found]


def phrases(name: str, value: Any) -> tuple[str, ...]:
    """None, one or several."""
    if isinstance(value, bytes | os.PathLike):
        raise wrong_argument(name, value, "a string, or a list of strings")
    given = listed(name, [value] if isinstance(value, str) else () if value is None else value)
    return tuple(dict.fromkeys(" ".join(phrase.split()) for phrase in given))


def grouped(name: str, examples: Any, also: Iterable[Any] = ()) -> dict[Any, list[str]]:
    """Texts by label, from such a mapping. The labels in `also` may have none."""
    _refuse_file(name, examples, "dict of texts by label", ".by_label()")
    if not hasattr(examples, "items"):
        raise wrong_argument(name, examples, "a dict of texts by label")
    groups = {label: listed(f"{name}[{label!r}]", texts) for label, texts in examples.items()}
    known = set(map(str, groups))
    return groups | {label: [] for label in also if str(label) not in known}


def described(descriptions: Any, name: str = "descriptions") -> dict[Any, str]:
    if not isinstance(descriptions, Mapping | None):
        raise wrong_argument(name, descriptions, "a dict of texts by label")
    texts = listed(name, (descriptions or {}).values())
    if not all(text.strip() and len(text) <= MAX_CHARACTERS for text in texts):
        raise UserError(f"A description must have 1 to {MAX_CHARACTERS:,} characters.")
    return dict(zip(descriptions or {}, (" ".join(text.split()) for text in texts), strict=True))


def _refuse_file(name: str, value: Any, wanted: str, part: str) -> None:
    if isinstance(value, str | bytes | os.PathLike):
        raise UserError(
            f"{name} is {value!r:.40}, but must be a {wanted}. For a file, pass "
            f"read_table(path){part}."
        )
