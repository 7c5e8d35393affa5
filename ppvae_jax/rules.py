"""The filters that every text must pass, from what a user asked of `Model.stream`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.conditions import Conditions
from ppvae_jax.data import hashes
from ppvae_jax.errors import UserError
from ppvae_jax.generation import filters
from ppvae_jax.generation.draft import Filter

Rule = Callable[[list[str]], Sequence[Any]]  # A user's filter: a verdict for each text.


def rules_of(
    backbone: Backbone, conditions: Conditions, own: Sequence[Rule], novel: bool, unique: bool
) -> list[Filter]:
    if not (isinstance(own, Sequence) and all(map(callable, own))):
        raise UserError("filters must be a list of functions.")
    rules = [_as_filter(backbone, rule) for rule in own]
    if novel:
        examples = (plugin.examples for plugin in conditions.all().values())
        merged = np.sort(np.concat([hashes.hash_set([]), *examples]))
        rules.append(filters.novel(backbone, [backbone.summary.sentences, merged]))
    if unique:
        rules.append(filters.unique(lambda text: backbone.as_typed(text).casefold()))
    return rules


def _as_filter(backbone: Backbone, rule: Rule) -> Filter:
    def verdicts(texts: list[str]) -> list[bool]:
        found = rule(list(map(backbone.as_typed, texts)))
        if np.shape(found) != (len(texts),):
            raise UserError("Each of filters must return a list, with a verdict for each text.")
        return list(map(bool, found))

    return filters.together(verdicts)
