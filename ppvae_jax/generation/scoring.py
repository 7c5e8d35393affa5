"""The gates as a classifier: which condition a text meets, and how sure that is."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import MAX_CHARACTERS
from ppvae_jax.plugins.gated import GatedPlugin

_AT_ONCE = 8_192  # Texts.


class Score(NamedTuple):
    """What `Model.score` made of one text.

    Attributes:
      label: The condition whose gate is surest of it.
      confidence: That gate's probability that the text meets it, from 0 to 1.
    """

    label: str
    confidence: float


def log_odds(backbone: Backbone, gates: Sequence[GatedPlugin], texts: Sequence[str]) -> np.ndarray:
    """Each gate's score [K, N] of each text. Of a huge text, only the beginning is read."""
    z_NxZ = backbone.encode([t[:MAX_CHARACTERS] if t[MAX_CHARACTERS:] else t for t in texts])
    return np.stack([gate.score(z_NxZ) for gate in gates])


def claims(
    backbone: Backbone,
    gates: Sequence[GatedPlugin],
    texts: Sequence[str],
    bar_K: np.ndarray,
    several: bool,
) -> np.ndarray:
    """Whether [K, N] a gate scores a text above its bar and, unless `several` may, is surest."""
    score_KxN = log_odds(backbone, gates, texts)
    return (score_KxN > bar_K[:, None]) & (several | (score_KxN == score_KxN.max(axis=0)))


def columns(
    backbone: Backbone, gates: Sequence[GatedPlugin], texts: Sequence[str]
) -> Iterator[np.ndarray]:
    """The scores [K] of each text in turn. Any number of texts takes the same memory."""
    for start in range(0, len(texts), _AT_ONCE):
        yield from log_odds(backbone, gates, texts[start : start + _AT_ONCE]).T


def confidence(score: float) -> float:
    """A gate's log-odds as a probability. No other gate has a say in it."""
    return round(float(np.exp(-np.logaddexp(0.0, -score))), 4)


def likeliest(
    backbone: Backbone, gates: Mapping[str, GatedPlugin], texts: Sequence[str]
) -> list[Score]:
    names, scores = list(gates), columns(backbone, list(gates.values()), texts)
    return [Score(names[score_K.argmax()], confidence(score_K.max())) for score_K in scores]
