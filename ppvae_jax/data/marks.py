"""Marks: the parts of a text that mean something only when they are whole, such as {name}."""

import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Iterator, Sequence

from ppvae_jax.data import keywords, words

ADDRESS = r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+"
LINK = (
    r"(?:[a-z]+://|www\.)\S*[^\s.,;:!?)\"']|\b[\w-]+(?:\.[\w-]+)*\.(?:com|org|net|io)\b(?:/\S*\w)?"
)
# {{name}}, {name}, ${name}, [NAME], <name>, %s or %(name)s
PLACEHOLDER = r"\{\{[^{}]*\}\}|\$?\{[^{}]*\}|\[[^\[\]]+\]|</?\w+>|(?<![\w%])%(?:\(\w+\))?[sd]\b"
AMPERSAND = r"\b\w+(?:&\w+)+"
# As Rasa writes it: [pizza](dish), [LA](city:Los Angeles), [LA]{...} or [LA][{...}, {...}]
ENTITY = r"\[[^\[\]]+\](?:\([^()]+\)|\{[^{}]+\}|\[(?:\s*\{[^{}]+\}\s*,?)+\])"
_NUMBER = r"\d+(?:[.,:/-]\d+)*\w*"
_MARKDOWN = r"[*`~|]+|_\w*|\w+_\b"
MARK = re.compile(
    rf"""{ENTITY}|{PLACEHOLDER}|{ADDRESS}|{LINK}|{AMPERSAND}|[#@]\w+|{_NUMBER}|{_MARKDOWN}|["“”]"""
)
_ENTITY, _PLACEHOLDER = re.compile(ENTITY), re.compile(PLACEHOLDER)
_PAIRS = "()", "\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}"


@dataclasses.dataclass(frozen=True)
class Slots:
    known: frozenset[str]  # Placeholders, such as {name}, and the types and values of entities.
    strays: frozenset[str]  # Brackets and quotation marks that some example leaves unpaired.
    spelled: frozenset[str]  # Those slots and names, such as AT&T, that must be written just so.
    share: float  # Of the examples, that have a slot.

    @classmethod
    def of(cls, examples: Sequence[str]) -> "Slots":
        typed = list(map(words.as_typed, examples))
        slots, strays = zip(*map(_parse, typed or [""]), strict=True)
        known, text = frozenset[str]().union(*slots), "\n".join(typed)
        notes = (entity[entity.index("]") :] for entity in _ENTITY.findall(text))
        spelled = known.union(notes, re.findall(AMPERSAND, text))
        share = sum(map(bool, slots)) / len(slots)
        return cls(known, frozenset().union(*strays), spelled, share)

    def allows(self, text: str) -> bool:
        """Its slots are known ones, and whole. So are its quotations."""
        slots, strays = _parse(text)
        types = [slot[1:] for slot in self.spelled if slot.startswith("]")]
        loose = any(each in _ENTITY.sub("", text) for each in types)  # As in "pizza (dish)".
        return slots <= self.known and strays <= self.strays and not loose

    def mended(self, text: str) -> str:
        """With the capitals and the spacing of these marks, which a backbone of words loses."""
        lost = [mark for mark in sorted(self.spelled) if mark not in text]
        return functools.reduce(keywords.respelled, lost, text)


def has_slot(text: str) -> bool:
    return bool(_PLACEHOLDER.search(text))  # An entity begins as [NAME] does.


def _parse(text: str) -> tuple[set[str], set[str]]:
    """Its slots, and the brackets and quotation marks that are left without a pair."""
    entities = {slot for entity in _ENTITY.findall(text) for slot in _slots_in(entity)}
    bare = _ENTITY.sub(lambda match: match[0][1 : match[0].index("]")], text)
    rest = _PLACEHOLDER.sub("", bare)
    strays = set(re.findall(r"[{}\[\]]", rest))
    if rest.count('"') % 2:
        strays.add('"')
    strays |= {pair for pair in _PAIRS if rest.count(pair[0]) != rest.count(pair[1])}
    return entities | set(_PLACEHOLDER.findall(bare)), strays


def _slots_in(entity: str) -> Iterator[str]:
    """Its type and its role hold of any words, but a value only of the words that it was given."""
    text, _, note = entity[1:].partition("]")
    name, _, value = note[1:-1].partition(":")
    fields = [{"entity": name, "value": value or text}] if note[0] == "(" else [{"entity": note}]
    with contextlib.suppress(ValueError):
        fields = json.loads(note if note[0] == "[" else f"[{note}]")
    for each in fields:
        kind, value = each.pop("entity", ""), str(each.pop("value", text))
        yield f"]({kind})"
        yield from (f"]({kind} {key}={each[key]})" for key in each)
        if value.lower() != text.lower():
            yield f"[{text.lower()}]({kind}:{value})"
