"""What a backbone keeps of its corpus, so that later work needs none. No sentence can be read."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ppvae_jax.data import hashes
from ppvae_jax.data.words import NUMBER, Words, sentence_of


@dataclasses.dataclass(frozen=True, eq=False)
class Summary:
    pool_PxZ: np.ndarray  # Latents of texts that the backbone made up.
    sentences: np.ndarray  # The hashes of the training texts,
    words: np.ndarray  # and of their words. With none, every word is known.

    @functools.cached_property
    def hides_numbers(self) -> bool:
        return bool(hashes.contains(self.words, [NUMBER])[0])

    def words_of(self, text: str) -> Words:
        """As the corpus would have them."""
        return sentence_of(text, self.hides_numbers)

    def made_up_words(self, texts: Sequence[str]) -> np.ndarray:
        """How many words [N] of each the corpus lacks. Subwords can spell such words.

        Only scripts with capitals count, since most others put no spaces between words.
        """
        each = [self.words_of(text).split() for text in texts]
        cased = [word for word in set().union(*each) if word.upper() != word.lower()]
        lacking = set(itertools.compress(cased, ~hashes.contains(self.words, cased)))
        return np.array([sum(w in lacking for w in own) for own in each]) * bool(len(self.words))
