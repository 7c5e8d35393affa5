"""Phrases that a text must have or lack. They count as whole words, in any case."""

import functools
import re
from collections.abc import Callable, Sequence

from ppvae_jax.data import words

Spellings = tuple[tuple[int, ...], ...]  # The ways to write one phrase, as token ids.
_APOSTROPHE = "['\N{RIGHT SINGLE QUOTATION MARK}]"
_PIECE = re.compile(rf"\d+(?:[.,]\d+)*\b|{words.CHARACTER}+|\S")


def has(text: str, phrase: str) -> bool:
    return bool(_pattern(phrase, loose=False).search(text))


def lacking(text: str, phrase: str) -> str:
    return _pattern(phrase, loose=False).sub("", text)


def respelled(text: str, phrase: str, any_number: bool = False) -> str:
    """With the phrase's own characters, where a backbone lost its capitals, spacing or numbers."""

    def own(match: re.Match[str]) -> str:
        same = phrase[0].isalpha() and match[0].lower() == phrase  # It may begin a sentence.
        return match[0] if same else phrase

    return _pattern(phrase, True, any_number and not has(text, phrase)).sub(own, text)


def spellings(phrase: str, encode: Callable[[str], Sequence[int]]) -> Spellings:
    """At a text's start and within it, with a capital and without."""
    forms, skipped = (phrase, phrase.lower(), phrase[0].upper() + phrase[1:]), len(encode("a"))
    found = [encode(f"a {form}")[skipped:] for form in forms] + [encode(forms[-1])]
    return tuple(dict.fromkeys(map(tuple, found)))


@functools.lru_cache(4_096)
def _pattern(phrase: str, loose: bool, any_number: bool = False) -> re.Pattern[str]:
    """A `loose` one takes spaces beside punctuation, or none."""
    pattern, previous = rf"(?<!{words.CHARACTER})" if words.extends_a_word(phrase) else "", ""
    for piece in _PIECE.findall(phrase) if loose else phrase.split():
        apart = not loose or (words.ends_a_word(previous) and words.extends_a_word(piece))
        pattern += "" if not previous else r"\s+" if apart else r"\s*"
        number = any_number and piece[0].isdecimal()
        pattern += r"\d+" if number else re.sub(_APOSTROPHE, _APOSTROPHE, re.escape(piece))
        previous = piece
    after = rf"(?!{words.CHARACTER})" if words.ends_a_word(phrase) else ""
    return re.compile(pattern + after, re.IGNORECASE)
