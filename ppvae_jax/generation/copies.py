"""Near-copies: sentences whose words `difflib` finds nearly the same as a known sentence's."""

import collections
import difflib
from collections.abc import Iterable, Iterator

import numpy as np

from ppvae_jax.tuning import NEAR_COPY


class Originals:
    """`difflib` is slow, so it sees only those that share enough words to have a chance."""

    def __init__(self, sentences: Iterable[str]):
        self._words = [sentence.split() for sentence in dict.fromkeys(sentences)]
        self._length_N = np.array([len(words) for words in self._words])
        holders = collections.defaultdict(list)
        for i, words in enumerate(self._words):
            for word in _numbered(words):
                holders[word].append(i)
        self._holders = {word: np.array(found) for word, found in holders.items()}

    def has_near(self, sentence: str) -> bool:
        words, shared_N = sentence.split(), np.zeros(len(self._words), np.int32)
        for word in _numbered(words):
            shared_N[self._holders.get(word, slice(0))] += 1
        needed_N = (NEAR_COPY - 1e-9) * (self._length_N + len(words)) / 2
        return any(
            difflib.SequenceMatcher(None, words, self._words[i]).ratio() >= NEAR_COPY
            for i in np.flatnonzero(shared_N >= needed_N)
        )


def _numbered(words: list[str]) -> Iterator[tuple[str, int]]:
    """So that a word's second use is shared only with a sentence that has it twice."""
    return ((word, n) for word, count in collections.Counter(words).items() for n in range(count))
