"""Made-up sentences that cost what Yelp's do, so that no corpus is needed."""

import numpy as np

from ppvae_jax.data.words import Words

# How many of Yelp's training sentences have 1, 2, ... 15 words.
YELP_LENGTHS = (
    *(8, 737, 6_471, 13_800, 23_902, 28_731, 28_800, 27_983),
    *(27_545, 27_688, 22_607, 21_627, 20_404, 18_899, 17_574),
)


def made_up(count: int, words: int, seed: int = 0) -> list[str]:
    """Sentences of Yelp's lengths, from a vocabulary of `words` that follows Zipf's law."""
    rng = np.random.default_rng(seed)
    lengths = 1 + _draw(rng, np.array(YELP_LENGTHS), count)
    vocabulary = np.array([f"w{rank}" for rank in range(words)], object)
    text = vocabulary[_draw(rng, 1 / np.arange(1, words + 1), lengths.sum())]
    return [Words(" ".join(sentence)) for sentence in np.split(text, lengths.cumsum()[:-1])]


def _draw(rng: np.random.Generator, weights: np.ndarray, count: int) -> np.ndarray:
    return rng.choice(len(weights), count, p=weights / weights.sum())
