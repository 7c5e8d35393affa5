"""Learning from a reader: kept rows join the examples, and rejected ones teach a preference."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.words import sentence_of
from ppvae_jax.generation import preference
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.reviews import Review, Row
from ppvae_jax.training import checks, plugging

Conditions = Mapping[str, Condition]
Decisions = Mapping[str, Mapping[str, bool]]  # By label and text: whether it was rejected.
_STAND_INS = 10  # For the kept rows of a label that has none.


def teach(
    backbone: Backbone, conditions: Conditions, prompts: Sequence[Prompt]
) -> tuple[dict[str, Condition], dict[str, checks.Report]]:
    """A condition for each prompt, in place of any of its name. Other labels are its negatives.

    On any backbone it keeps its examples, so that it can learn again.
    """
    names = [prompt.name for prompt in prompts]
    others = [each for name, each in conditions.items() if each.prompt and name not in names]
    rivals = [condition.prompt for condition in others if condition.prompt]
    if not all(prompt.excludes(rival) for prompt in prompts for rival in rivals):
        prompts, others = [*prompts, *rivals], []  # Only then is a shared text no negative.
    examples = {prompt.name: list(prompt.texts) for prompt in prompts}
    described = {prompt.name: prompt.description for prompt in prompts if prompt.description}
    new, reports = plugging.plug(backbone, examples, described, 0, others)
    usable = plugging.usable(examples, described)
    taught = {}
    for name in names:
        prompt = new[name].prompt or Prompt(name, usable[name])
        old_preference = conditions[name].preference if name in conditions else None
        taught[name] = dataclasses.replace(new[name], prompt=prompt, preference=old_preference)
    return taught, {name: reports[name] for name in names}


def relearn(
    backbone: Backbone, conditions: Conditions, review: Review, names: Sequence[str]
) -> dict[str, Condition]:
    """The conditions with these names, after all the decisions in the `review`.

    One that has not kept its examples cannot be trained again, and gains only a preference.
    """
    rows = [row for row in review.rows() if row.label in conditions and row.verdict != "unread"]
    prompts = []
    for name in names:
        if old := conditions[name].prompt:
            new = with_kept(Prompt(name, review.own(name, old.texts), old.description), review)
            if set(new.texts) != set(old.texts) and (new.texts or new.description):
                prompts.append(new)
    learned = {**conditions, **(teach(backbone, conditions, prompts)[0] if prompts else {})}
    found = _preferences(backbone, learned, rows)
    return {name: dataclasses.replace(learned[name], preference=found.get(name)) for name in names}


def with_kept(own: Prompt, review: Review) -> Prompt:
    """A label's own examples, and its kept rows. A row that repeats an example does not join."""
    given = set(map(sentence_of, own.texts))
    kept = {sentence_of(text): text for text in review.kept(own.name)}
    joining = [text for sentence, text in kept.items() if sentence not in given]
    review.join(own.name, own.texts, joining)
    return dataclasses.replace(own, texts=[*own.texts, *joining])


def _fit(backbone: Backbone, decisions: Decisions) -> tuple[np.ndarray, np.ndarray]:
    """The weights that all labels share [F], and those that each adds to them [K, F].

    It is one ridge regression of rejected (1) against kept (0), in which a row has its features
    twice (Daumé, 2007). So a dislike that shows in several labels is learned from all their rows.
    """
    blocks = [preference.features(backbone, list(verdicts)) for verdicts in decisions.values()]
    x_NxF = scipy.sparse.hstack([scipy.sparse.vstack(blocks), scipy.sparse.block_diag(blocks)])
    y_N = np.array([y for verdicts in decisions.values() for y in verdicts.values()], float)
    weights = scipy.sparse.linalg.lsqr(x_NxF.tocsr(), y_N, damp=tuning.PREFERENCE_RIDGE**0.5)[0]
    weights = weights.astype(np.float32).reshape(1 + len(blocks), -1)
    return weights[0], weights[1:]


def _preferences(
    backbone: Backbone, conditions: Conditions, rows: Sequence[Row]
) -> dict[str, np.ndarray]:
    """Of each label that has a rejected row.

    With no kept row, a preference would reject everything. Then some examples stand in for those,
    unless the other labels show that they would be rejected too.
    """
    decisions: dict[str, dict[str, bool]] = {}
    for row in rows:
        decisions.setdefault(row.label, {})[row.text] = row.verdict == "rejected"
    if not any(row.verdict == "rejected" for row in rows):
        return {}
    if bare := [name for name, verdicts in decisions.items() if all(verdicts.values())]:
        others = {name: verdicts for name, verdicts in decisions.items() if name not in bare}
        shared_F = _fit(backbone, others)[0] if others else None
        for name in bare:
            texts = plugging.stand_ins(backbone, conditions[name], _STAND_INS, 0)
            if shared_F is not None:
                liked_N = preference.liking(backbone, shared_F, texts) > 0
                texts = list(itertools.compress(texts, liked_N))
            decisions[name] = dict.fromkeys(texts, False) | decisions[name]
    shared_F, own_KxF = _fit(backbone, decisions)
    each = zip(decisions, own_KxF, strict=True)
    return {name: shared_F + own_F for name, own_F in each if any(decisions[name].values())}
