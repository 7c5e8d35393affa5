"""A condition as a model has it: its plugin, and what was kept of its examples and its review."""

import dataclasses
from typing import Any

import numpy as np

from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.plugins.plugin import Plugin

PREFERENCE_BUCKETS = 2**14  # A preference's weights for hashed words, after those for the latent.


@dataclasses.dataclass(frozen=True, eq=False)
class Condition:
    plugin: Plugin
    examples: np.ndarray = dataclasses.field(default_factory=lambda: hash_set([]))  # As hashes.
    prompt: Prompt | None = None  # The examples' texts, if the decoder or the page needs them.
    lengths: tuple[int, int] | None = None  # The fewest and most words, if it is about length.
    preference: np.ndarray | None = None  # Weights that score how likely a reader is to reject.

    def with_sampling(self, **changes: Any) -> "Condition":
        plugin = self.plugin._replace(sampling=self.plugin.sampling._replace(**changes))
        return dataclasses.replace(self, plugin=plugin)
