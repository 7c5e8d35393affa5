"""Texts that meet several conditions, from plugins that were trained apart."""

import dataclasses

import jax
import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import Brief
from ppvae_jax.generation.generating import Prior, passing_share
from ppvae_jax.generation.goal import Goal
from ppvae_jax.plugins.protocol import Sampling


@dataclasses.dataclass(frozen=True)
class Combination:
    """A `Plugin`. `prior` gives the noise, and all else of its sampling."""

    goal: Goal
    prior: Prior
    centre_Z: np.ndarray  # Of the corpus's latents.
    taste: None = None

    @property
    def sampling(self) -> Sampling:
        """As cool as its coolest plugin, which is the one with the longest texts."""
        usual, own = self.prior.sampling, (each.sampling.temperature for each in self.goal.wanted)
        return usual._replace(temperature=min(own, default=usual.temperature))

    @property
    def brief(self) -> Brief | None:
        return Brief.joined([plugin.brief for plugin in self.goal.wanted]) or self.prior.brief

    @property
    def gate(self) -> Goal:
        return dataclasses.replace(self.goal, strictness=tuning.COMBINED_STRICTNESS)

    def sample(self, key: jax.Array, count: int, variety: float) -> np.ndarray:
        """Each plugin adds how its latent differs from the centre. The gates mend what clashes."""
        wanted, share = self.goal.wanted, tuning.COMBINED_SHARE
        key, *keys = jax.random.split(key, 1 + len(wanted))
        z_NxZ = tuning.COMBINED_NOISE * self.prior.sample(key, count, variety)
        for plugin, own in zip(wanted, keys, strict=True):
            quiet = dataclasses.replace(plugin, sampling=plugin.sampling._replace(noise=0.0))
            z_NxZ += share * quiet.sample(own, count, variety)
        # Each plugin's latent holds the centre, and the sum should hold it only once.
        z_NxZ -= share * sum(plugin.sampling.scale for plugin in wanted[1:]) * self.centre_Z
        least = tuning.EXCLUDING_DISTANCE if self.goal.unwanted else tuning.COMBINED_DISTANCE
        return self.goal.push(z_NxZ, max(least, tuning.COMBINED_DISTANCE * (len(wanted) - 1)))

    def can_hold(self, backbone: Backbone) -> bool:
        """Some latent fools any gates. What counts is whether texts do."""
        lenient = dataclasses.replace(self.goal, strictness=tuning.TRIAL_STRICTNESS)
        return passing_share(backbone, self, lenient) >= tuning.TRIAL_SHARE
