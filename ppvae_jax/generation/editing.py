"""Rewriting a sentence, as little as will do, so that it meets a goal.

Its latent is pushed towards the goal in many ways, and decoded. A draft mostly changes more than
it must, so each of its changes is also tried alone. The gates then pick among all of these.
"""

import difflib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.data.words import stutters
from ppvae_jax.generation.drafts import is_flawed
from ppvae_jax.generation.goal import Goal

_DRAFTS = 48  # Of each sentence. They differ in these three:
_DISTANCE, _LENGTH, _NOISE = (0.1, 0.9), (0.6, 1.0), (0.0, 0.5)
_MOST_CHANGES = 6  # Of a draft, for its pairs of changes to be tried.
_SURE = 3.0  # The log-odds beyond which it counts no more to be surer.
_SURENESS, _FLUENCY = 0.11, 0.15  # A unit of log-odds, and a nat a token, in shares of the words.
_FLUENT = 0.3  # Nats a token under the original's, beyond which fluency counts no more.


def rewrite(
    backbone: Backbone, goal: Goal, sentences: Sequence[str], strength: float, seed: int
) -> list[str | None]:
    """None where no draft meets the goal. No sentence has a say in another's result."""
    drafts = backbone.decode(_pushed(goal, backbone.encode(sentences), seed))
    options: list[tuple[int, str]] = []
    for i, sentence in enumerate(sentences):
        sound = (d for d in drafts[i * _DRAFTS : (i + 1) * _DRAFTS] if not is_flawed(backbone, d))
        parts = (part for draft in dict.fromkeys(sound) for part in partial_edits(sentence, draft))
        options += [(i, p) for p in dict.fromkeys(parts) if p and stutters(p) <= stutters(sentence)]
    score_M = goal.score(backbone.encode([text for _, text in options]), strictness=0)
    options, score_M = list(itertools.compress(options, score_M > 0)), score_M[score_M > 0]
    enough_N = backbone.surprise(sentences) - _FLUENT
    surprise_M = backbone.surprise([text for _, text in options])

    ranked: list[list[tuple[float, str]]] = [[] for _ in sentences]
    for (i, text), score, surprise in zip(options, score_M, surprise_M, strict=True):
        kept, sure = matcher(sentences[i], text).ratio(), strength * min(score, _SURE)
        ranked[i].append((kept + _SURENESS * sure - _FLUENCY * max(surprise, enough_N[i]), text))
    return [max(each)[1] if each else None for each in ranked]


def partial_edits(sentence: str, draft: str) -> Iterator[str]:
    """The draft, and the sentence with just one or two of the draft's changes."""
    old, new, spans = sentence.split(), draft.split(), matcher(sentence, draft).get_opcodes()
    changes = [span for span in spans if span[0] != "equal"]
    pairs = itertools.combinations(changes if len(changes) <= _MOST_CHANGES else (), 2)
    for made in (changes, *zip(changes), *pairs):
        runs = (new[s[3] : s[4]] if s in made else old[s[1] : s[2]] for s in spans)
        yield " ".join(itertools.chain(*runs))


def matcher(sentence: str, other: str) -> difflib.SequenceMatcher:
    return difflib.SequenceMatcher(None, sentence.split(), other.split(), autojunk=False)


def _pushed(goal: Goal, z_NxG: np.ndarray, seed: int) -> np.ndarray:
    """[N * D, G]. A shorter latent leaves more to the decoder, which then mends the grammar."""
    rng, (count, size) = np.random.default_rng(seed), z_NxG.shape
    length_Dx1, spread_Dx1 = (rng.uniform(*span, (_DRAFTS, 1)) for span in (_LENGTH, _NOISE))
    distance_B = np.tile(np.linspace(*_DISTANCE, _DRAFTS), count)
    z_NxDxG = goal.push(z_NxG.repeat(_DRAFTS, axis=0), distance_B).reshape(count, _DRAFTS, size)
    z_NxDxG *= length_Dx1 / np.sqrt(np.mean(z_NxDxG**2, axis=2, keepdims=True))
    return (z_NxDxG + spread_Dx1 * rng.normal(size=(_DRAFTS, size))).reshape(-1, size)
