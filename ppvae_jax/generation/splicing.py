"""Carrying a draft's changes over into a text, whose other characters all stay as they were."""

import difflib
import itertools
import re
from collections.abc import Iterator

from ppvae_jax import tuning
from ppvae_jax.data import words
from ppvae_jax.data.marks import MARK

# A mark, a word or any other character, with the spaces before it.
_PIECE = re.compile(rf"\s*(?:{MARK.pattern}|{words.CHARACTER}+(?:['\u2019-]\w+)*|\S)")
_DIGITS = re.compile(r"\d+")


def splices(text: str, draft: str) -> Iterator[str]:
    """`text` with all of the draft's changes, and with just one or two. None touches a mark."""
    head, core, tail = text.partition(text.strip())
    old, new = _PIECE.findall(core), _PIECE.findall(words.in_case_of([text], draft))
    spans = [(old[a:b], new[c:d], tag) for tag, a, b, c, d in _matcher(old, new).get_opcodes()]
    changes = [
        i
        for i, (was, becomes, tag) in enumerate(spans)
        if tag != "equal" and not any(MARK.match(piece.strip()) for piece in was + becomes)
    ]
    paired = changes if len(changes) <= tuning.MOST_PAIRED_CHANGES else ()
    for made in (changes, *zip(changes), *itertools.combinations(paired, 2)):
        pieces = (piece for i, span in enumerate(spans) for piece in span[i in made])
        yield head + "".join(pieces).strip() + tail


def similarity(text: str, other: str) -> float:
    """The share of their pieces that they have in common."""
    return _matcher(_PIECE.findall(text), _PIECE.findall(other)).ratio()


def _matcher(old: list[str], new: list[str]) -> difflib.SequenceMatcher:
    """All numbers are alike, as a backbone may hide them. A first word has its own capital."""
    keys = (
        [(i == 0, _DIGITS.sub("0", piece.strip().lower())) for i, piece in enumerate(pieces)]
        for pieces in (old, new)
    )
    return difflib.SequenceMatcher(None, next(keys), next(keys), autojunk=False)
