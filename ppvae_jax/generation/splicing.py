"""Carrying a draft's changes over into a text, whose other characters all stay as they were."""

import difflib
import itertools
import re
from collections.abc import Collection, Iterator

from ppvae_jax import tuning
from ppvae_jax.data import words
from ppvae_jax.data.marks import MARK

# A mark, a word or any other character, with the spaces before it.
_PIECE = re.compile(rf"\s*(?:{MARK.pattern}|{words.CHARACTER}+(?:['\u2019-]\w+)*|\S)")
_BULLETS = re.compile(r"\s*(?:(?:[-*+>#•]+|\d+[.)])\s+)*")  # With the spaces around them.
_DIGITS = re.compile(r"\d+")


def pieces_of(text: str) -> list[str]:
    return [piece.strip() for piece in _PIECE.findall(text)]


def without(text: str, foreign: Collection[str]) -> str:
    return _PIECE.sub(lambda piece: "" if piece[0].strip() in foreign else piece[0], text)


def splices(text: str, draft: str, foreign: Collection[str] = ()) -> Iterator[str]:
    """`text` with all of the draft's changes, and with just one or two. None touches a mark.

    The draft knows nothing of the `foreign` pieces, which stay where they are.
    """
    head, core, tail = _parts(text)
    draft = _parts(draft)[1]
    old: list[str] = []
    aside = [""]  # What is foreign: before the first piece, and after each.
    for piece in _PIECE.findall(core):
        if piece.strip() in foreign:
            aside[-1] += piece
        else:
            old, aside = [*old, piece], [*aside, ""]
    spans: list[tuple[str, str]] = []  # As it was, and as it would be.
    new, changes = _PIECE.findall(words.in_case_of([text], draft)), []
    if aside[0] and new and old[0][0].isspace():
        new[0] = f" {new[0]}"
    for tag, a, b, c, d in _matcher(old, new).get_opcodes():
        if tag != "equal" and not any(MARK.match(piece.strip()) for piece in old[a:b] + new[c:d]):
            changes.append(len(spans))
        was = map(str.__add__, old[a:b], aside[a + 1 :])
        spans.append(("".join(was), "".join(new[c:d] + aside[a + 1 : b + 1])))
    paired = changes if len(changes) <= tuning.MOST_PAIRED_CHANGES else ()
    for made in (changes, *zip(changes), *itertools.combinations(paired, 2)):
        yield head + (aside[0] + "".join(s[i in made] for i, s in enumerate(spans))).strip() + tail


def similarity(text: str, other: str) -> float:
    """The share of their pieces that they have in common."""
    return _matcher(_PIECE.findall(text), _PIECE.findall(other)).ratio()


def _parts(text: str) -> tuple[str, str, str]:
    """What comes before its words, those, and the spaces after them."""
    core = _BULLETS.sub("", text.rstrip(), count=1)
    return text.rstrip().removesuffix(core), core, text[len(text.rstrip()) :]


def _matcher(old: list[str], new: list[str]) -> difflib.SequenceMatcher:
    """All numbers are alike, as a backbone may hide them. A first word has its own capital."""
    keys = (
        [(i == 0, _DIGITS.sub("0", piece.strip().lower())) for i, piece in enumerate(pieces)]
        for pieces in (old, new)
    )
    return difflib.SequenceMatcher(None, next(keys), next(keys), autojunk=False)
