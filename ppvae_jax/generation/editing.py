"""Rewriting a text, as little as will do, so that it meets a goal.

Its latent is pushed towards the goal in many ways, and decoded. A draft mostly changes more than
it must, so each of its changes is also tried alone. The gates then pick among all of these.
"""

import functools
import heapq
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone, Batch
from ppvae_jax.data import words
from ppvae_jax.generation import filters
from ppvae_jax.generation.combining import Goal
from ppvae_jax.generation.splicing import pieces_of, similarity, splices, without
from ppvae_jax.runtime import mesh as meshes

_ROWS = 1_024  # Latents that a device scores or pushes in one call.


class Edit(NamedTuple):
    """What `Model.edit` made of one text.

    Attributes:
      text: The new text. It is the very text that was given, unless that was rewritten.
      outcome: `rewritten`; `met`, if it met the conditions already; `blank`; `unrepresented`, if
        it is too long or foreign for the backbone; or `failed`, if no rewrite was found.
    """

    text: str
    outcome: Literal["rewritten", "met", "blank", "unrepresented", "failed"]


def edit(
    backbone: Backbone, goal: Goal, texts: Sequence[str], strength: float, seed: int
) -> list[Edit]:
    """No text has a say in another's result."""
    usable = [text for text in texts if _is_represented(backbone, text)]
    pieces = sorted({piece for text in usable for piece in pieces_of(text)})
    # Such as an emoji. It would blur a latent, so the backbone does not see it.
    foreign = set(itertools.compress(pieces, backbone.decoder.coverage(pieces).unwritable_N))
    edits = {text: Edit(text, "met") for text in usable}
    met_N = _scores(backbone, goal._replace(strictness=tuning.MET_STRICTNESS), foreign, usable) > 0
    todo = list(itertools.compress(usable, ~met_N))
    rewrites = _rewrite(backbone, goal, todo, foreign, strength, seed)
    for text, new in zip(todo, rewrites, strict=True):
        edits[text] = Edit(new, "rewritten") if new else Edit(text, "failed")
    unusable = {t: Edit(t, "unrepresented" if words.sentence_of(t) else "blank") for t in texts}
    return [edits.get(text) or unusable[text] for text in texts]


def _is_represented(backbone: Backbone, text: str) -> bool:
    if len(text) > words.MAX_CHARACTERS or not words.sentence_key(text):
        return False
    (length,), (unwritable,), _ = backbone.decoder.coverage([text])
    made_up = backbone.summary.made_up_words([text])[0] / words.length_of(text)
    return length <= 1 and max(made_up, unwritable) < tuning.MOST_FOREIGN


def _scores(
    backbone: Backbone, goal: Goal, foreign: Collection[str], texts: Sequence[str]
) -> np.ndarray:
    """Above 0 for the texts that meet the goal."""
    z_NxZ = backbone.encode([without(text, foreign) for text in texts])
    score_N = meshes.map_rows(Goal.score, backbone.mesh, _ROWS, goal, z_NxZ)
    return np.where([goal.fits(words.length_of(text)) for text in texts], score_N, -np.inf)


def _rewrite(
    backbone: Backbone,
    goal: Goal,
    texts: Sequence[str],
    foreign: Collection[str],
    strength: float,
    seed: int,
) -> list[str | None]:
    """None where no option meets the goal.

    The least change that a gate accepts mostly just fools it, so each must reach its whole margin.
    """
    options = _options(backbone, goal, texts, foreign, seed) if texts else []
    score = _table(functools.partial(_scores, backbone, goal, foreign), options)
    passing = [[new for new in each if score[new] > 0] for each in options]
    unseen = _table(lambda each: backbone.decoder.coverage(each).new_phrases_N, passing)

    def rough_rank(text: str, new: str) -> float:
        sureness = tuning.GATE_WEIGHT * strength * min(score[new], tuning.MOST_LOG_ODDS)
        return similarity(text, new) + sureness - tuning.UNSEEN_WEIGHT * unseen[new]

    def rank(text: str, new: str) -> float:
        nats = max(nll[new], nll[text] - tuning.MOST_NLL_GAIN)
        return rough_rank(text, new) - tuning.NLL_WEIGHT * nats

    finalists = [
        heapq.nlargest(tuning.FINALISTS, each, key=functools.partial(rough_rank, text))
        for text, each in zip(texts, passing, strict=True)
    ]
    nll = _table(backbone.decoder.nll, [texts, *finalists])
    return [
        max(each, key=functools.partial(rank, text), default=None)
        for text, each in zip(texts, finalists, strict=True)
    ]


def _options(
    backbone: Backbone, goal: Goal, texts: Sequence[str], foreign: Collection[str], seed: int
) -> list[list[str]]:
    """Each text with the changes of its drafts, but for those that make it stutter."""
    z_NxZ = backbone.encode([without(text, foreign) for text in texts])
    drafts = backbone.decode(Batch.of(_pushed(backbone, goal, z_NxZ, seed)))
    sound_B = filters.screen(drafts, [filters.well_formed(backbone)]) == 0

    def stutters(text: str) -> bool:
        return words.stutters(words.sentence_of(text))

    options = []
    for n, text in enumerate(texts):
        own = slice(n * tuning.EDIT_DRAFTS, (n + 1) * tuning.EDIT_DRAFTS)
        sound = map(backbone.as_typed, dict.fromkeys(itertools.compress(drafts[own], sound_B[own])))
        spliced = dict.fromkeys(new for draft in sound for new in splices(text, draft, foreign))
        changed = [new for new in spliced if new.strip() not in ("", text.strip())]
        options.append([new for new in changed if stutters(text) or not stutters(new)])
    return options


def _table(
    measure: Callable[[list[str]], np.ndarray], groups: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Each text's measure. They are taken all at once, which fills the batches."""
    texts = list(dict.fromkeys(itertools.chain(*groups)))
    return dict(zip(texts, measure(texts), strict=True))


def _pushed(backbone: Backbone, goal: Goal, z_NxZ: np.ndarray, seed: int) -> np.ndarray:
    """D latents for each, [N * D, Z]."""
    rng, drafts = np.random.default_rng(seed), tuning.EDIT_DRAFTS
    count, size = z_NxZ.shape
    length_Dx1 = rng.uniform(*tuning.EDIT_LENGTH, (drafts, 1))
    spread_Dx1 = rng.uniform(*tuning.EDIT_NOISE, (drafts, 1))
    distance_B = np.tile(np.linspace(*tuning.EDIT_DISTANCE, drafts), count)
    z_BxZ = z_NxZ.repeat(drafts, axis=0)
    z_BxZ = meshes.map_rows(Goal.push, backbone.mesh, _ROWS, goal, z_BxZ, distance_B)
    z_NxDxZ = z_BxZ.reshape(count, drafts, size)
    z_NxDxZ *= length_Dx1 / np.sqrt(np.mean(z_NxDxZ**2, axis=2, keepdims=True))
    return np.concat(z_NxDxZ + spread_Dx1 * rng.normal(size=(drafts, size)))
