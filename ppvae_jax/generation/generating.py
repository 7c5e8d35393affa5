"""Exactly so many texts of each condition: Equation 6, Equation 7, and for our plugins the gate."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import Prompt
from ppvae_jax.errors import ExhaustedError
from ppvae_jax.generation import filters
from ppvae_jax.generation.combining import Combination, Goal
from ppvae_jax.generation.program import GROUP, Flaw, Source
from ppvae_jax.generation.scheduler import Request, drafter_for, schedule
from ppvae_jax.plugins.stack import Stack
from ppvae_jax.storage.condition import Condition


def generate(
    backbone: Backbone,
    conditions: Sequence[Condition],
    count: int,
    seed: int,
    variety: float = 1.0,
    rules: Sequence[filters.Filter] = (),
    goal: Goal | None = None,
    **choices: Any,
) -> Iterator[tuple[int, str]]:
    """`count` texts of each condition, all written together, as (condition's index, text).

    Any count takes the same memory, and begins with the same texts. All pass the `rules`.
    With a `goal`, they meet that, and the one condition given only says how they are decoded.
    `choices` are fields of a `Strategy`, in place of the plugins' own.
    """
    requests = [Request.of(condition, count, seed, variety) for condition in conditions]
    for condition, request in zip(conditions, requests, strict=True):
        strategy = request.strategy = dataclasses.replace(request.strategy, **choices)
        if strategy.wanted and strategy.phrase_bonus and request.drafts > 1:
            request.drafts *= tuning.WORDS_DRAFTS
        prompt = condition.prompt or Prompt("")
        examples = prompt.texts
        unlike = filters.unlike(examples, given=[prompt.topic, strategy.beginning, *strategy.with_])
        usual = filters.standard(backbone, condition, strategy, examples, unlike, backbone.as_typed)
        request.filters = [*usual, *([filters.counted(goal.fits)] if goal else []), *rules]
    source: Source = Stack.of([condition.plugin for condition in conditions], variety)
    if goal:
        goal = goal._replace(strictness=tuning.COMBINED_STRICTNESS)
        source = Combination.of(backbone, goal, conditions[0], variety)

    def texts() -> Iterator[tuple[int, str]]:
        for found in schedule(backbone, source, requests):
            yield from ((k, text) for k, _, text in found)
        if (done := min(request.done for request in requests)) < count:
            raise ExhaustedError(
                f"Only {done:,} of {count:,} texts could be had: hardly any more were new, "
                "or passed the filters."
            )

    return texts()


def can_hold(backbone: Backbone, goal: Goal, prior: Condition) -> bool:
    """Some latent fools any gates. What counts is whether texts do."""
    source = Combination.of(backbone, goal._replace(strictness=tuning.TRIAL_STRICTNESS), prior, 1.0)
    request = Request.of(prior, count=1, seed=0)
    number_G = np.arange(0, min(tuning.TRIAL_DRAFTS, backbone.decoder.batch_sizes.first), GROUP)
    _, flaw_N = drafter_for(backbone, source, [request])(np.zeros_like(number_G), number_G)
    return bool(np.mean(flaw_N < Flaw.OFF_CONDITION) >= tuning.TRIAL_SHARE)
