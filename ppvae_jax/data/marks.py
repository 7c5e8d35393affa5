"""Marks: the parts of a text that mean something only when they are whole."""

import re

import numpy as np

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

_LONG = 5  # Digits, from which a number may be somebody's.
_LONG_NUMBER = re.compile(rf"\d(?:[ ().-]{{0,2}}\d){{{_LONG - 1},}}")
_WAY = "street|st|road|rd|avenue|ave|lane|drive|boulevard|blvd"
_STREET = rf"\d+\w? (?:(?!\d+ )\w+ ){{1,3}}(?:{_WAY})\b"  # From the last number before it.
_CONTACT = re.compile(f"(?P<address>{ADDRESS})|(?P<link>{LINK})|{_STREET}", re.IGNORECASE)


def private(text: str) -> set[str]:
    """Its addresses and links, and each run of digits in a long number, however they are spaced."""
    numbers = (re.sub(r"\D", "", number) for number in _LONG_NUMBER.findall(text))
    runs = {n[i : i + _LONG] for n in numbers for i in range(len(n) - _LONG + 1)}
    contacts = (match[0].lower() for match in _CONTACT.finditer(text))
    return runs | {re.sub(r"^([a-z]+://)?(www\.)?|/$", "", contact) for contact in contacts}


def disguised(text: str, rng: np.random.Generator) -> str:
    """With made-up ones in place of all that is `private`, so that a model cannot copy it."""

    def contact(match: re.Match[str]) -> str:
        forms = {"address": "user{}@example.com", "link": "https://example.com/{}"}
        return forms.get(match.lastgroup or "", "{} Main Street").format(rng.integers(10, 100))

    def number(match: re.Match[str]) -> str:
        return re.sub(r"\d", lambda _: str(rng.integers(1, 10)), match[0])

    return _LONG_NUMBER.sub(number, _CONTACT.sub(contact, text))
