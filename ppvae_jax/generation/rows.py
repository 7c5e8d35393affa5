"""New rows for a labelled table, for `augment` and the page alike. The labels' gates compete."""

import collections
import dataclasses
import functools
import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data import words
from ppvae_jax.data.examples import Examples, Prompt
from ppvae_jax.data.marks import Slots, has_slot
from ppvae_jax.generation import filters, scoring
from ppvae_jax.generation.program import GROUP
from ppvae_jax.generation.scheduler import Request, schedule
from ppvae_jax.plugins.stack import Stack
from ppvae_jax.storage.condition import Condition

_SCARCE = 200  # The patience that a label has left when its last ten rows took a hundred drafts.


class NewRow(NamedTuple):
    text: str
    label: str
    place: int  # The index of its label.
    draft: int  # Its number among that label's drafts.
    also: Sequence[int] = ()  # The indices of its other labels.


def new_rows(
    backbone: Backbone,
    labels: Mapping[str, Condition],
    counts: Mapping[str, int],
    examples: Examples,
    seed: int,
    *,
    inputs: Sequence[str] = (),
    taken: Sequence[str] = (),
    earlier: Sequence[NewRow] = (),
    several: bool = False,
    deadline: float = math.inf,
    promptly: bool = False,
) -> Iterator[list[NewRow]]:
    """Each round's rows, until the labels have their `counts` or are given up.

    No row is like one of the `examples` or the other `inputs`, or equals a `taken` text. It goes
    on from the `earlier` rows of the same call. With `several`, a row has every label whose gate
    accepts it, and counts for each. `deadline` and `promptly` are as for `schedule`.
    """
    names, conditions = list(labels), list(labels.values())
    groups = [examples.get(name, []) for name in names]
    inputs = list(dict.fromkeys([*inputs, *(text for group in groups for text in group)]))
    stack = Stack.of([condition.plugin for condition in conditions])
    bar_K = np.maximum(stack.margin_K * backbone.decoder.reach, 0)
    stack = stack.replace(margin_K=bar_K, rival_KxK=_apart(groups) & (not several))

    topics = [condition.prompt.topic for condition in conditions if condition.prompt]
    unlike = filters.unlike(inputs, given=[*map(str, names), *topics])
    known = [*inputs, *taken, *(row.text for row in earlier)]
    unique = filters.unique(lambda text: words.sentence_key(text) or text, known)
    seeds = np.random.default_rng(seed).integers(2**31, size=len(names))
    prompts = _with_rivals(backbone, conditions)
    requests, typed = [], []
    for k, condition in enumerate(conditions):
        request = Request.of(condition, counts.get(names[k], 0), seeds[k])
        slots = Slots.of(groups[k])
        typed.append(functools.partial(_typed, backbone, slots))
        own = [row for row in earlier if row.place == k]
        usual = filters.standard(backbone, condition, request.strategy, groups[k], unlike, typed[k])
        spread = _spread(request, groups[k], own, typed[k])
        request.filters = [*usual, unique, spread, _quota(slots, request.count, own, typed[k])]
        request.prompt, request.strict = prompts[k], True
        request.taken = max((row.draft for row in own), default=0) // GROUP * GROUP
        requests.append(request)
    for row in earlier:
        for k in (row.place, *row.also):
            requests[k].done += 1

    for found in schedule(backbone, stack, requests, deadline, promptly):
        rows = [NewRow(typed[k](text), names[k], k, number, []) for k, number, text in found]
        if several:
            texts = [text for _, _, text in found]
            own_KxN = scoring.accepted(backbone, conditions, texts, bar_K, several)
            for n, row in enumerate(rows):
                also = [k for k in np.flatnonzero(own_KxN[:, n]).tolist() if k != row.place]
                rows[n] = row._replace(also=also)
                for k in also:
                    requests[k].done += 1
        yield rows


def _typed(backbone: Backbone, slots: Slots, text: str) -> str:
    typed = backbone.as_typed(text)
    return slots.mended(typed) if isinstance(text, words.Words) else typed


def _quota(
    slots: Slots, count: int, earlier: Sequence[NewRow], typed: Callable[[str], str]
) -> filters.Filter:
    """About as many of a label's rows have a slot as of its examples."""
    so_far = collections.Counter(has_slot(row.text) for row in earlier)

    def passes(text: str) -> bool:
        slotted = has_slot(typed(text))
        so_far[slotted] += 1
        share = slots.share if slotted else 1 - slots.share
        return so_far[slotted] - 1 < (share + tuning.SLOT_LEEWAY) * count

    return filters.each(passes)


def _spread(
    request: Request,
    examples: Sequence[str],
    earlier: Sequence[NewRow],
    typed: Callable[[str], str],
) -> filters.Filter:
    """A label's rows do not bunch.

    No opening or word is in far more of them than of its examples, and each has pairs of words that
    the others have not worn out. A label that can be put in few ways must still get its rows, so
    some drafts are excused, and all once rows are scarce. A hash picks them, so a run resumes.
    """

    def traits(text: str) -> tuple[set[Any], set[Any]]:
        """Its opening and its longer words, and its pairs of words."""
        found = words.sentence_of(text).split()
        subjects = (word for word in found if len(word) > tuning.SHORT_WORD)
        return {("", *found[:2]), *subjects}, set(itertools.pairwise(found))

    given = collections.Counter(trait for text in examples for trait in traits(text)[0])
    used: collections.Counter[Any] = collections.Counter()
    for row in earlier:
        marks, pairs = traits(row.text)
        used.update(marks | pairs)

    def passes(draft: str) -> bool:
        text, count = typed(draft), request.count
        marks, pairs = traits(text)
        excess = max(used[mark] / count - given[mark] / max(len(examples), 1) for mark in marks)
        fresh = sum(used[pair] < tuning.WORN_SHARE * count for pair in pairs)
        bunched = excess >= tuning.SPREAD_LEEWAY or fresh < tuning.FRESH_SHARE * len(pairs)
        excused = zlib.crc32(words.sentence_key(text).encode()) % tuning.EXCUSED_ONE_IN == 0
        if bunched and not excused and request.patience > _SCARCE:
            return False
        used.update(marks | pairs)
        return True

    return filters.each(passes)


def _apart(groups: Sequence[Sequence[str]]) -> np.ndarray:
    """Whether [K, K] two labels exclude each other: both have examples, and none is of both."""
    known_K = np.array(list(map(bool, groups)))
    apart_KxK = np.outer(known_K, known_K)
    holders = collections.defaultdict(list)
    for k, group in enumerate(groups):
        for text in group:
            holders[text].append(k)
    for sharing in set(map(tuple, holders.values())):
        apart_KxK[np.ix_(sharing, sharing)] = False
    return apart_KxK


def _with_rivals(backbone: Backbone, conditions: Sequence[Condition]) -> list[Prompt | None]:
    """Each condition's prompt. One with examples gets the nearest other prompts as its rivals."""
    prompts = [condition.prompt for condition in conditions]
    shown = {k: prompt for k, prompt in enumerate(prompts) if prompt and prompt.texts}
    centres = {k: backbone.encode(prompt.texts).mean(axis=0) for k, prompt in shown.items()}
    centre_KxZ, others = np.array(list(centres.values())), list(shown.values())
    for k, prompt in shown.items():
        nearest = np.argsort(np.linalg.norm(centre_KxZ - centres[k], axis=1), kind="stable")
        rivals = [others[i] for i in nearest if others[i] is not prompt][: tuning.RIVALS]
        prompts[k] = dataclasses.replace(prompt, rivals=rivals)
    return prompts
