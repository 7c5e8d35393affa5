"""Checks of the arguments that several calls take. Each error names its argument."""

import math
import numbers
from collections.abc import Iterable

from ppvae_jax.errors import UserError


def check_range(name: str, value: float, least: float, most: float, whole: bool = False) -> None:
    kind, what = (numbers.Integral, "whole number") if whole else (numbers.Real, "number")
    if not (isinstance(value, kind) and least <= value <= most):
        until = "" if most == math.inf else f" to {most:,.10g}"
        raise UserError(f"{name} is {value!r}, but must be a {what} from {least:g}{until}.")


def check_seed(seed: int) -> None:
    check_range("seed", seed, 0, 2**31 - 1, whole=True)


def listed(texts: Iterable[str]) -> list[str]:
    """One string would pass for a list of its characters."""
    if isinstance(texts, str):
        raise UserError(f"Expected a list of strings, not the one string {texts[:40]!r}.")
    found = list(texts)
    if odd := [text for text in found if not isinstance(text, str)]:
        raise UserError(f"Expected a text, but got {odd[0]!r:.40}.")
    return [text if text.isascii() else text.encode(errors="replace").decode() for text in found]
