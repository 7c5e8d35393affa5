"""Keeps the people in some examples out of the texts that are made from them.

A detail is what few of the examples have and the language does not explain: a word that is not
English, two names in a row, a code, or a number that is not round. What several examples have is
their vocabulary, unless it is an address, a link or a long number.
"""

import collections
import functools
import itertools
import re
import string
from collections.abc import Iterable, Iterator

import numpy as np

from ppvae_jax.data import lexicon, words
from ppvae_jax.data.marks import ADDRESS, LINK, Slots

_SEVERAL, _SEVERAL_SHARE = 3, 0.001  # Of the examples, from which a word is their vocabulary.
_LONG = 5  # Digits, from which a number is never vocabulary.

_WAY = (
    "street|st|road|rd|avenue|ave|lane|drive|boulevard|blvd|close|court|way|place|terrace|crescent"
)
_FILLER = r"\d+|a|an|and|at|for|in|is|it|my|of|on|or|the|to|(?:time|hour|day|week|month|year)s?"
_STREET = rf"\b\d+\w? (?:(?!(?:{_FILLER}) )\w+ ){{1,3}}(?:{_WAY})\b"
_CONTACT = re.compile(f"(?P<address>{ADDRESS})|(?P<link>{LINK})|{_STREET}", re.IGNORECASE)
_LONG_NUMBER = re.compile(rf"\d(?:[ ()./-]{{0,2}}\d){{{_LONG - 1},}}")
# A handle, letters with digits or underscores, a number, or a word.
_TOKEN = re.compile(
    r"@\w+|(?a:(?=[A-Za-z#$%*!]*[\d_])\w+(?:[#$%*!]+\w+)*)|[^\W\d_]+(?:['\u2019](?:t|\w{3,}))?"
)
_PART = re.compile(r"\d+|[^\W\d_]+")
_ROUND = re.compile(r"\d{1,2}|\d5?0+")  # 42, 500 and 1500 are anybody's.
_AMOUNT = re.compile(r"\d{1,2}[a-z]{1,3}")  # 2nd, 5pm or 10km, but also half a postcode.
_YEAR = re.compile(r"(19|20)\d\d")
# Model-written. Those of the second kind could also be a place or a brand.
_FIRST_NAMES = ["Alex", "Casey", "Dana", "Jamie", "Jordan", "Maria", "Nina", "Omar", "Robin", "Sam"]
_LAST_NAMES = ["Ashby", "Clifton", "Dalton", "Denton", "Linwood", "Milton", "Norton", "Preston"]

Run = list[re.Match[str]]  # Tokens in a row.


class Details:
    """Those of some `examples`. What the user has `given`, such as a label's name, is none."""

    def __init__(self, examples: Iterable[str], given: str = ""):
        texts = list(dict.fromkeys(map(words.as_typed, examples)))
        counts = collections.Counter(key for text in texts for key in set(_tokens(text)))
        several = max(_SEVERAL, _SEVERAL_SHARE * len(texts))
        slots = " ".join(slot for slot in Slots.of(texts).known if " " not in slot)
        self._allowed = _keys(f"{given}\n{slots}")
        self._vocabulary = {key for key in counts if counts[key] >= several} | self._allowed
        self._texts, self._english = texts, lexicon.is_english(texts)

    def are_in(self, text: str) -> bool:
        """Whether a text repeats one, in any case, and however its digits are spaced."""
        return not self._secrets.isdisjoint(_keys(words.as_typed(text)))

    def disguised(self, text: str, rng: np.random.Generator) -> str:
        """An example with made-up details in place of its own, so that a model cannot copy them."""
        text = words.as_typed(text)
        new = [(m.span(), _other_contact(m, rng)) for m in _CONTACT.finditer(text)]
        rest = _without(_CONTACT, text)
        new += [(m.span(), _other_code(m[0], rng)) for m in _LONG_NUMBER.finditer(rest)]
        for run in self._runs(text):
            new += [(m.span(), self._other(m, run, rng)) for m in run if self._is_rare(m)]
        shown = text
        for (start, end), other in sorted(new, reverse=True):
            shown = shown[:start] + other + shown[end:]
        return words.in_case_of([text], shown)

    @functools.cached_property
    def _secrets(self) -> set[str]:
        """A word that a text may well have by itself counts only beside its neighbour."""
        found: set[str] = set()
        for text in self._texts:
            found |= _contacts(text)
            for run in self._runs(text):
                strange = [m[0].lower() for m in run if self._is_rare(m) and self._is_strange(m[0])]
                parts = filter(self._is_strange, _PART.findall(" ".join(strange)))
                pairs = (p for p in itertools.pairwise(run) if any(map(self._is_rare, p)))
                found.update(strange, parts, (f"{a[0]} {b[0]}".lower() for a, b in pairs))
        return found - self._vocabulary

    def _runs(self, text: str) -> Iterator[Run]:
        """Each strange token, and each two or more in a row that could be names."""
        tokens = list(_TOKEN.finditer(_without(_LONG_NUMBER, _without(_CONTACT, text))))
        cased = any(map(_has_telling_capital, tokens))
        runs: list[Run] = []
        for token in tokens:
            if self._is_strange(token[0]) or self._could_be_name(token, cased):
                if not (runs and _are_neighbours(runs[-1][-1], token)):
                    runs.append([])
                runs[-1].append(token)
        return (run for run in runs if len(run) > 1 or self._is_strange(run[0][0]))

    def _is_rare(self, token: re.Match[str]) -> bool:
        return token[0].lower() not in self._vocabulary

    def _is_strange(self, token: str) -> bool:
        """Without a dictionary of their language, no word of the examples is."""
        key = token.lower()
        if not _is_word(key):
            return not (_ROUND.fullmatch(key) or _AMOUNT.fullmatch(key))
        short = len(key.removesuffix("s")) <= (4 if token.isupper() else 3)  # "SEPA" or "atms".
        return self._english and not (short or lexicon.is_familiar(key) or lexicon.is_plain(key))

    def _could_be_name(self, token: re.Match[str], cased: bool) -> bool:
        """In a text that is not `cased`, a name has no capital to show it."""
        word, key = token[0], token[0].lower()
        if not _is_word(key):
            return bool(_AMOUNT.fullmatch(key))
        if not self._english or (_has_telling_capital(token) and not lexicon.is_familiar(key)):
            return _has_telling_capital(token)
        if word.istitle():
            return len(key) > 1 and (lexicon.is_proper(key) or not lexicon.is_plain(key))
        return lexicon.is_proper(key) and not (cased or lexicon.is_frequent(key) or len(key) < 3)

    def _other(self, token: re.Match[str], run: Run, rng: np.random.Generator) -> str:
        word = token[0]
        if not _is_word(word):
            return _other_code(word, rng)
        is_name = len(run) > 1 or _has_telling_capital(token) or lexicon.is_proper(word)
        if not is_name and (right := lexicon.corrected(word.lower())):
            return right.capitalize() if word.istitle() else words.in_case_of([word], right)
        names = _FIRST_NAMES if token is run[0] and len(run) > 1 else _LAST_NAMES
        unused = [name for name in names if name.lower() not in self._secrets] or names
        return words.in_case_of([word], str(rng.choice(unused)))


def _is_word(token: str) -> bool:
    return not re.search(r"[\d_@]", token)


def _has_telling_capital(token: re.Match[str]) -> bool:
    """One that no sentence's start explains."""
    within = re.search(r"[\w,] $", token.string[max(0, token.start() - 2) : token.start()])
    return bool(within) and token[0].istitle() and token[0] != "I"


def _are_neighbours(first: re.Match[str], second: re.Match[str]) -> bool:
    gap = first.string[first.end() : second.start()]
    return gap in (" ", "-") or (gap == ". " and first[0].lower() in ("mr", "mrs", "ms", "dr"))


def _without(pattern: re.Pattern[str], text: str) -> str:
    """All else keeps its place."""
    return pattern.sub(lambda match: "\n" * len(match[0]), text)


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.lower())


def _contacts(text: str) -> set[str]:
    """Its addresses and links, and each run of digits in a long number."""
    numbers = (re.sub(r"\D", "", number) for number in _LONG_NUMBER.findall(text))
    runs = {f"#{n[i : i + _LONG]}" for n in numbers for i in range(len(n) - _LONG + 1)}
    contacts = (match[0].lower() for match in _CONTACT.finditer(text))
    return runs | {re.sub(r"^([a-z]+://)?(www\.)?|/$", "", contact) for contact in contacts}


def _keys(text: str) -> set[str]:
    """All by which it could repeat a detail."""
    tokens = _tokens(text)
    pairs = map(" ".join, itertools.pairwise(tokens))
    parts = _PART.findall(" ".join(token for token in tokens if not _is_word(token)))
    return {*_contacts(text), *tokens, *pairs, *parts}


def _other_contact(match: re.Match[str], rng: np.random.Generator) -> str:
    forms = {"address": "user{}@example.com", "link": "https://example.com/{}"}
    return forms.get(match.lastgroup or "", "{} Main Street").format(rng.integers(10, 100))


def _other_code(code: str, rng: np.random.Generator) -> str:
    """Of the same shape. A date stays a date."""

    def other(match: re.Match[str]) -> str:
        part = match[0]
        if _YEAR.fullmatch(part):
            return str(rng.integers(1980, 2025))
        if part.isdigit():
            digits = rng.integers(1, 10, len(part))
            return f"{rng.integers(1, 13):02}" if len(part) == 2 else "".join(map(str, digits))
        letters = "".join(rng.choice(list(string.ascii_lowercase), len(part)))
        return words.in_case_of([part], str(rng.choice(_LAST_NAMES)) if len(part) > 3 else letters)

    return _PART.sub(other, code)
