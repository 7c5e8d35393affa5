"""The parts of a data set, such as train and test."""

import re
from collections.abc import Collection

from ppvae_jax.errors import UserError

_HELD_OUT = re.compile(r"(\w+[_-])?(test|testing|val|valid|validation|dev|eval)([_-]\w+)?", re.I)
_TRAINING = re.compile(r"(\w+[_-])?train(ing)?([_-]\w+)?", re.I)


def is_split(name: str) -> bool:
    return len(name) <= 40 and bool(_HELD_OUT.fullmatch(name) or _TRAINING.fullmatch(name))


def choose(names: Collection[str], wanted: str | None, name: str) -> tuple[set[str], list[str]]:
    """The splits to read, and a warning if unasked they include one that is held out for testing.

    `wanted` is a name, or several with commas between them. Without it, all are read.
    """
    if wanted is None:
        held_out = [each for each in names if is_split(each) and _HELD_OUT.fullmatch(each)]
        warning = (
            f"All splits of {name} are read, so a model would learn from {', '.join(held_out)} "
            f"too. Choose among {', '.join(names)} with --split."
        )
        return set(names), [warning] if held_out else []
    asked = {
        each.strip().casefold() for each in ([wanted] if wanted in names else wanted.split(","))
    }
    if unknown := asked - {each.casefold() for each in names}:
        raise UserError(f"{name} has no split {min(unknown)!r}. --split takes: {', '.join(names)}.")
    return {each for each in names if each.casefold() in asked}, []
