"""The placeholders and entities of a label's examples, to which its new texts must keep."""

import dataclasses
import functools
import re
from collections.abc import Sequence

from ppvae_jax.data import keywords, words
from ppvae_jax.data.marks import AMPERSAND, ENTITY, PLACEHOLDER

_ENTITY, _PLACEHOLDER = re.compile(ENTITY), re.compile(PLACEHOLDER)
_PAIRS = "()", "\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"


@dataclasses.dataclass(frozen=True)
class Slots:
    known: frozenset[str]  # Placeholders, such as {name}, and entity types, such as ](dish).
    strays: frozenset[str]  # Brackets and quotation marks that some example leaves unpaired.
    joined: frozenset[str]  # Names such as AT&T.
    share: float  # Of the examples, that have a slot.

    @classmethod
    def of(cls, examples: Sequence[str]) -> "Slots":
        typed = list(map(words.as_typed, examples))
        slots, strays = zip(*map(_parse, typed or [""]), strict=True)
        joined = frozenset(re.findall(AMPERSAND, " ".join(typed)))
        share = sum(map(bool, slots)) / len(slots)
        return cls(frozenset().union(*slots), frozenset().union(*strays), joined, share)

    def allows(self, text: str) -> bool:
        """Its slots are known ones, and whole. So are its quotations."""
        slots, strays = _parse(text)
        types = [slot[1:] for slot in self.known if slot.startswith("]")]
        loose = any(each in _ENTITY.sub("", text) for each in types)  # As in "pizza (dish)".
        return slots <= self.known and strays <= self.strays and not loose

    def mended(self, text: str) -> str:
        """With the capitals and the spacing of these marks, which a backbone of words loses."""
        lost = [mark for mark in sorted(self.known | self.joined) if mark not in text]
        return functools.reduce(keywords.respelled, lost, text)


def has_slot(text: str) -> bool:
    return bool(_PLACEHOLDER.search(text))  # An entity begins as [NAME] does.


def _parse(text: str) -> tuple[set[str], set[str]]:
    """Its slots, and the brackets and quotation marks that are left without a pair."""
    types = {entity[entity.index("]") :] for entity in _ENTITY.findall(text)}
    bare = _ENTITY.sub(lambda match: match[0][1 : match[0].index("]")], text)
    rest = _PLACEHOLDER.sub("", bare)
    strays = {*re.findall(r"[{}\[\]]", rest), *'"' * (rest.count('"') % 2)}
    strays |= {pair for pair in _PAIRS if rest.count(pair[0]) != rest.count(pair[1])}
    return types | set(_PLACEHOLDER.findall(bare)), strays
