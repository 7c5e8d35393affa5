"""Labelled examples as rows of tokens, alone or beside the corpus's."""

from collections.abc import Sequence

import numpy as np

from ppvae_jax.backbone.scratch.kind import Autoencoder
from ppvae_jax.data import packing
from ppvae_jax.data.batches import Rows, batch_index
from ppvae_jax.data.examples import Examples
from ppvae_jax.data.tokenizer import END
from ppvae_jax.runtime.job import Batches


def example_rows(backbone: Autoencoder, examples: Sequence[str]) -> np.ndarray:
    """A row for each, up to the longest sentence that the backbone writes, then one of padding."""
    most = backbone.max_tokens
    ids = [[*tokens[:-1][:most], END] for tokens in backbone.tokenizer.encode(examples)]
    return packing.pad([*ids, []], most + 1)


def mixed_batches(
    backbone: Autoencoder, rows: Rows, examples: Examples, sentences: int, seed: int
) -> Batches:
    """Batches [R, 2, width + 1] that pair each packed row of the corpus with one example.

    An example's class is in the last place of its row. To `index` and `read`, the corpus's rows
    are the items from 0, and the examples those from `rows.count`.
    """
    tokens_NxT = example_rows(backbone, [s for each in examples.values() for s in each])
    table = np.pad(tokens_NxT, ((0, 0), (0, rows.width + 1 - tokens_NxT.shape[1])))
    table[:-1, -1] = np.repeat(np.arange(len(examples)), list(map(len, examples.values())))
    corpus = rows.batches(sentences, seed)

    def index(step: int) -> np.ndarray:
        row_R = corpus.index(step)[:, 0]
        example_R = batch_index(len(table) - 1, len(row_R), seed, step)
        return np.stack([row_R, rows.count + example_R], axis=1)

    def read(index: np.ndarray) -> np.ndarray:
        of_corpus = index < rows.count
        data = table[np.where(of_corpus, -1, index - rows.count)]
        data[of_corpus, :-1] = rows.read(index[of_corpus])
        return data

    return Batches(index, read)
