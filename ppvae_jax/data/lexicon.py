"""What is known of English words without a download: a dictionary, and the shipped vocabularies."""

import functools
import json
import re
import string
from collections.abc import Sequence

from spylls.hunspell import Dictionary

from ppvae_jax.data import marks, shipped

_SAMPLE = 2_000
_ENGLISH_SCORE = 0.85  # A word. English scores over 1, and French or Italian about 0.6.
_FREQUENT = 300  # The first so many tokens of a vocabulary.
_KEYS = "'" + string.ascii_lowercase
# Other scripts may have no spaces, so they count by threes.
_TELLING = re.compile(r"[a-z\u00df-\u024f]{2,}|[^\W\d_a-z]{3}")


def is_english(texts: Sequence[str]) -> bool:
    """A word scores 1 if the dictionary has it, and 2 if it is frequent too, however long."""
    prose = re.sub(f"{marks.ADDRESS}|{marks.LINK}", " ", " ".join(texts[:_SAMPLE]).lower())
    found = _TELLING.findall(prose)
    score = sum(2 if is_frequent(word) else 1 for word in found if is_plain(word))
    return score > _ENGLISH_SCORE * len(found)


def is_familiar(word: str) -> bool:
    """Whether reviews or headlines often have it. They do have some names, such as "spain"."""
    return word in _ranks()


def is_frequent(word: str) -> bool:
    return _ranks().get(word, _FREQUENT) < _FREQUENT


@functools.lru_cache(100_000)
def is_plain(word: str) -> bool:
    """Whether the dictionary has it in small letters: "smith" and "card", but not "sarah"."""
    return bool(_dictionary().lookup(word.replace("\u2019", "'")))


def is_proper(word: str) -> bool:
    """Whether the dictionary has it as a name: "smith" and "sarah", but not "card"."""
    return bool(_dictionary().dic.homonyms(word.title()))


@functools.lru_cache(10_000)
def corrected(word: str) -> str | None:
    """The plain word that is one slip of a finger away, if there is one that is no name."""
    cuts = [(word[:i], word[i:]) for i in range(1, len(word) + 1)]
    near = [a + b[1::-1] + b[2:] for a, b in cuts]
    near += [a + c + b[n:] for a, b in cuts for c in ("", *_KEYS) for n in (0, 1)]
    found = [each for each in near if is_plain(each) and not is_proper(each)]
    return max(found, key=lambda each: ("'" in each, is_familiar(each), len(each)), default=None)


@functools.cache
def _dictionary() -> Dictionary:
    return Dictionary.from_files("en_US")


@functools.cache
def _ranks() -> dict[str, int]:
    """The best place of each token that begins a word. Frequent ones come first."""
    files = (folder / "tokenizer.json" for folder in shipped.models().values())
    tokens = [
        each for file in files for each in json.loads(file.read_bytes())["model"]["vocab"].items()
    ]
    tokens.sort(key=lambda each: -each[1])
    return {token[1:]: place for token, place in tokens if token[0] == "▁"}
