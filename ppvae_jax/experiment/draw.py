"""What every method is given for one seed."""

import dataclasses
import functools
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.examples import Examples
from ppvae_jax.runtime import files
from ppvae_jax.runtime.loop import RunContext


@dataclasses.dataclass(frozen=True)
class Draw:
    config: ConfigDict
    seed: int
    examples: Examples
    backbone: Backbone
    context: RunContext  # Where a copy of the backbone trains. Plugins use the backbone's mesh.
    corpus: Corpus | None = None  # Only the baselines need it.

    @functools.cached_property
    def latents(self) -> dict[str, np.ndarray]:
        return {name: self.backbone.encode(each) for name, each in self.examples.items()}

    def stamp(self, *settings: Any) -> str:
        """The stamp of what is trained from this draw with these settings."""
        stored = self.backbone.stored
        backbone = stored.fingerprint, self.config.precision
        settings = *settings, *stored.decoder_hashes
        return files.fingerprint(backbone, files.fingerprint(self.examples), *settings, self.seed)
