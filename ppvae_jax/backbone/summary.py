"""What a backbone keeps of its corpus, so that later work needs none. No sentence can be read."""

from typing import NamedTuple

import numpy as np

from ppvae_jax.data import hashes


class Summary(NamedTuple):
    pool_PxZ: np.ndarray = np.empty((0, 0))  # Latents of sentences that the backbone made up.
    sentences: np.ndarray = hashes.hash_set([])  # The training sentences,
    words: np.ndarray = hashes.hash_set([])  # and their words.

    def made_up_words(self, sentence: str) -> int:
        """How many of its words the corpus lacks. Subwords can spell such words.

        Only scripts with capitals count, since most others put no spaces between words.
        """
        cased = [word for word in sentence.split() if word.upper() != word.lower()]
        return int(np.sum(~hashes.contains(self.words, cased)))
