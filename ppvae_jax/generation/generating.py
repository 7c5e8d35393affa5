"""Exactly so many texts of each condition: Equation 6, Equation 7, and for our plugins the gate."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.errors import ExhaustedError
from ppvae_jax.generation import filters
from ppvae_jax.generation.combining import Combination, Goal
from ppvae_jax.generation.scheduler import Request, schedule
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
        examples, topic = (
            (condition.prompt.texts, condition.prompt.topic) if condition.prompt else ((), "")
        )
        unlike = filters.unlike(examples, " ".join([topic, strategy.beginning, *strategy.with_]))
        usual = filters.standard(backbone, condition, strategy, examples, unlike, backbone.as_typed)
        request.filters = [*usual, *([filters.counted(goal.fits)] if goal else []), *rules]
    source: Any = Stack.of([condition.plugin for condition in conditions], variety)
    if goal:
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
