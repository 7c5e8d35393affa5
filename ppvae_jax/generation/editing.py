"""Rewriting a text, as little as will do, so that it meets a goal.

Its latent is pushed towards the goal in many ways, and decoded. A draft mostly changes more than
it must, so each of its changes is also tried alone. The gates then pick among all of these.
"""

import functools
import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.backbone.strategy import GREEDY
from ppvae_jax.data import words
from ppvae_jax.data.examples import MAX_CHARACTERS
from ppvae_jax.generation import filters
from ppvae_jax.generation.draft import Feed, draft
from ppvae_jax.generation.goal import Goal
from ppvae_jax.generation.splicing import similarity, splices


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
    edits = {text: Edit(text, "met") for text in usable}
    todo = list(itertools.compress(usable, goal.score(backbone.encode(usable)) <= 0))
    for text, new in zip(todo, _rewrite(backbone, goal, todo, strength, seed), strict=True):
        edits[text] = Edit(new, "rewritten") if new else Edit(text, "failed")
    unusable = {t: Edit(t, "unrepresented" if words.sentence_of(t) else "blank") for t in texts}
    return [edits.get(text) or unusable[text] for text in texts]


def _is_represented(backbone: Backbone, text: str) -> bool:
    if len(text) > MAX_CHARACTERS or not words.sentence_key(text):
        return False
    (length,), (unwritable,) = backbone.decoder.coverage([text])
    made_up = backbone.summary.made_up_words(text) / len(words.sentence_of(text).split())
    return length <= 1 and max(made_up, unwritable) < tuning.MOST_FOREIGN


def _rewrite(
    backbone: Backbone, goal: Goal, texts: Sequence[str], strength: float, seed: int
) -> list[str | None]:
    """None where no option meets the goal."""
    options = _options(backbone, goal, texts, seed) if texts else []
    score = _table(lambda each: goal.score(backbone.encode(each)), options)

    def rough_rank(text: str, new: str) -> float:
        log_odds = min(score[new], tuning.MOST_LOG_ODDS)
        return similarity(text, new) + tuning.GATE_WEIGHT * strength * log_odds

    def rank(text: str, new: str) -> float:
        nats = max(nll[new], nll[text] - tuning.MOST_NLL_GAIN)
        return rough_rank(text, new) - tuning.NLL_WEIGHT * nats

    # The least change that a gate accepts lies on its edge, so a wide margin asks for more.
    bar = max(0, min((plugin.margin for plugin in goal.wanted), default=0) - tuning.EDIT_SLACK)
    passing = ([new for new in each if score[new] > bar] for each in options)
    finalists = [
        heapq.nlargest(tuning.FINALISTS, each, key=functools.partial(rough_rank, text))
        for text, each in zip(texts, passing, strict=True)
    ]
    nll = _table(backbone.decoder.nll, [texts, *finalists])
    return [
        max(each, key=functools.partial(rank, text), default=None)
        for text, each in zip(texts, finalists, strict=True)
    ]


def _options(backbone: Backbone, goal: Goal, texts: Sequence[str], seed: int) -> list[list[str]]:
    """Each text with the changes of its drafts, but for those that make it stutter."""
    feeds = [Feed(iter(z_DxZ), seed) for z_DxZ in _pushed(goal, backbone.encode(texts), seed)]
    rounds = [[tuning.EDIT_DRAFTS] * len(texts)]
    (drafts,) = draft(backbone, feeds, rounds, GREEDY, [filters.well_formed(backbone)])
    options: list[dict[str, None]] = [{} for _ in texts]
    for feed, new in dict.fromkeys((each.feed, each.text) for each in drafts if each.kept):
        options[feed] |= dict.fromkeys(splices(texts[feed], backbone.as_typed(new)))

    def stutters(text: str) -> bool:
        return words.stutters(words.sentence_of(text))

    return [
        [new for new in each if new.strip() and (stutters(text) or not stutters(new))]
        for text, each in zip(texts, options, strict=True)
    ]


def _table(
    measure: Callable[[list[str]], np.ndarray], groups: Sequence[Sequence[str]]
) -> dict[str, float]:
    """Each text's measure. They are taken all at once, which fills the batches."""
    texts = list(dict.fromkeys(itertools.chain(*groups)))
    return dict(zip(texts, measure(texts), strict=True))


def _pushed(goal: Goal, z_NxZ: np.ndarray, seed: int) -> np.ndarray:
    """D latents for each, [N, D, Z]."""
    rng, (count, size), drafts = np.random.default_rng(seed), z_NxZ.shape, tuning.EDIT_DRAFTS
    length_Dx1 = rng.uniform(*tuning.EDIT_LENGTH, (drafts, 1))
    spread_Dx1 = rng.uniform(*tuning.EDIT_NOISE, (drafts, 1))
    distance_B = np.tile(np.linspace(*tuning.EDIT_DISTANCE, drafts), count)
    z_NxDxZ = goal.push(z_NxZ.repeat(drafts, axis=0), distance_B).reshape(count, drafts, size)
    z_NxDxZ *= length_Dx1 / np.sqrt(np.mean(z_NxDxZ**2, axis=2, keepdims=True))
    return z_NxDxZ + spread_Dx1 * rng.normal(size=(drafts, size))
