"""What a report shows beside the scores."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppvae_jax.runtime.curves import Points

MOST_SHOWN = 12  # Conditions of a task: its first so many.


class Passage(NamedTuple):
    """Sentences of one method and one condition."""

    first: Sequence[str]
    rejected: Sequence[tuple[str, str]]  # Each with the condition that the judge gave it.


class Latents(NamedTuple):
    corpus_NxZ: np.ndarray
    real: bool  # Whether those are of the corpus, or of sentences that the backbone made up.
    examples: Mapping[str, np.ndarray]  # By condition,
    samples: Mapping[str, np.ndarray]  # as are these, which are encoded again,
    method: str  # and of this method.


class Exhibits(NamedTuple):
    passages: Mapping[str, Mapping[str, Passage]]  # By method and condition.
    latents: Latents
    curves: Mapping[str, Sequence[Points]]  # By what was trained. Plugins may take several turns.
