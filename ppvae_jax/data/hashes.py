"""Sets of strings that can be asked about but not read, at four bytes a string."""

import zlib
from collections.abc import Iterable

import numpy as np


def hash_set(strings: Iterable[str]) -> np.ndarray:
    """The strings' distinct hashes, sorted."""
    return np.unique(_hashes(strings))


def contains(members: np.ndarray, strings: Iterable[str]) -> np.ndarray:
    """Which strings are in a `hash_set`. Of a million members, 1 stranger in 4,000 passes too."""
    own = _hashes(strings)
    return members.searchsorted(own, "right") > members.searchsorted(own, "left")


def _hashes(strings: Iterable[str]) -> np.ndarray:
    return np.fromiter((zlib.crc32(string.encode()) for string in strings), np.uint32)
