"""A reader's preference: a linear score of how likely they are to reject a text of some label.

A gate says whether a text is on label. But a reader also rejects texts that are on label, for their
subject, their wording or their length. `tools/review/feedback.py` fits the weights.
"""

import zlib
from collections.abc import Sequence

import numpy as np
import scipy.sparse

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.words import sentence_of
from ppvae_jax.storage.condition import PREFERENCE_BUCKETS


def features(backbone: Backbone, texts: Sequence[str]) -> scipy.sparse.csr_array:
    """The regression's inputs [N, F]: each text's latent, and its hashed traits."""
    z_NxZ = backbone.encode(texts)
    traits_NxB = scipy.sparse.lil_array((len(texts), PREFERENCE_BUCKETS))
    for n, text in enumerate(texts):
        buckets = [zlib.crc32(trait.encode()) % PREFERENCE_BUCKETS for trait in _traits(text)]
        traits_NxB[n, buckets] = tuning.PREFERENCE_WORD
    return scipy.sparse.hstack([z_NxZ / np.sqrt(z_NxZ.shape[1]), traits_NxB], format="csr")


def liking(backbone: Backbone, weights_F: np.ndarray, texts: Sequence[str]) -> np.ndarray:
    """Above 0 for each text [N] that the reader would keep."""
    return tuning.MOST_DISLIKE - features(backbone, texts) @ weights_F


def _traits(text: str) -> list[str]:
    """Its words, and what an embedding hardly shows: how it begins, and how long it is."""
    words = sentence_of(text).split()
    lengths = [f"over {n}" for n in range(2, len(words), 2)]
    return words + [f"first {word}" for word in words[:1]] + lengths
