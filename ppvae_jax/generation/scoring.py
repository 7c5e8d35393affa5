"""The gates as a classifier: which condition a text meets, and how sure that is."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.words import MAX_CHARACTERS
from ppvae_jax.storage.condition import Condition

_AT_ONCE = 8_192  # Texts.
_MOST_EXAMPLES = 50  # That are encoded to find a condition's centre.


class Score(NamedTuple):
    """What `Model.score` made of one text.

    Attributes:
      label: The condition whose gate is surest of it.
      confidence: How sure it is that the text meets it, from 0 to 1.
    """

    label: str
    confidence: float


def likeliest(
    backbone: Backbone, conditions: Mapping[str, Condition], texts: Sequence[str]
) -> list[Score]:
    names, found = list(conditions), _judged(backbone, list(conditions.values()), texts)
    return [Score(names[k], round(float(sure_K[k]), 4)) for k, sure_K in found]


def confidences(
    backbone: Backbone,
    conditions: Mapping[str, Condition],
    texts: Sequence[str],
    labels: Sequence[Sequence[str]],
) -> list[float]:
    """Each text's confidence in its least sure label. With no label, 1 less the highest."""
    place = {name: k for k, name in enumerate(conditions)}
    judged = _judged(backbone, list(conditions.values()), texts)
    return [
        round(float(min((sure_K[place[name]] for name in own), default=1 - sure_K.max())), 4)
        for own, (_, sure_K) in zip(labels, judged, strict=True)
    ]


def accepted(
    backbone: Backbone,
    conditions: Sequence[Condition],
    texts: Sequence[str],
    bar_K: np.ndarray,
    several: bool,
) -> np.ndarray:
    """Whether [K, N] a gate scores a text above its bar and, without `several`, is the surest."""
    z_NxZ = _encode(backbone, texts)
    score_KxN = np.stack([condition.plugin.score(z_NxZ) for condition in conditions])
    return (score_KxN > bar_K[:, None]) & (several | (score_KxN == score_KxN.max(axis=0)))


def _judged(
    backbone: Backbone, conditions: Sequence[Condition], texts: Sequence[str]
) -> Iterator[tuple[int, np.ndarray]]:
    """For each text, the surest gate's index and all confidences [K], in bounded memory.

    A gate only tells its condition from its rivals, and may be sure of a text that is like none of
    them. So a confidence also falls once the text is too far from the condition's examples.
    """
    regions = [_region(backbone, condition) for condition in conditions]
    centre_KxZ, least_K = map(np.array, zip(*regions, strict=True))
    for start in range(0, len(texts), _AT_ONCE):
        z_NxZ = _encode(backbone, texts[start : start + _AT_ONCE])
        score_NxK = np.stack([condition.plugin.score(z_NxZ) for condition in conditions], axis=1)
        near_NxK = tuning.NEAR_SLOPE * (_unit(z_NxZ) @ centre_KxZ.T - least_K)
        sure_NxK = expit(np.minimum(score_NxK, near_NxK))
        yield from zip(score_NxK.argmax(axis=1), sure_NxK, strict=True)


def _region(backbone: Backbone, condition: Condition) -> tuple[np.ndarray, float]:
    """The direction [Z] of a condition's examples, and the least cosine of a text that fits."""
    texts = condition.prompt.texts if condition.prompt and backbone.encoder.semantic else ()
    if len(texts) < 2:
        return np.zeros(backbone.encoder.latent_size), -np.inf
    z_ExZ = _unit(_encode(backbone, texts[:: -(-len(texts) // _MOST_EXAMPLES)]))
    others_ExZ = _unit(z_ExZ.sum(axis=0) - z_ExZ)  # To these, each example is as a new text.
    usual = np.vecdot(z_ExZ, others_ExZ).mean()
    return _unit(z_ExZ.sum(axis=0)), min(usual - tuning.NEAR_LEEWAY, tuning.NEAR_ENOUGH)


def _encode(backbone: Backbone, texts: Sequence[str]) -> np.ndarray:
    """Of a huge text, only the beginning is read. Any other stays as it is, `Words` or not."""
    return backbone.encode([t[:MAX_CHARACTERS] if len(t) > MAX_CHARACTERS else t for t in texts])


def _unit(z: np.ndarray) -> np.ndarray:
    return z / np.linalg.norm(z, axis=-1, keepdims=True).clip(1e-9)
