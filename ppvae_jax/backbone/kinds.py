"""The one place where a stored backbone's kind is looked at."""

from jax.sharding import Mesh

from ppvae_jax.backbone.english import kind as english
from ppvae_jax.backbone.lm import kind as lm
from ppvae_jax.backbone.protocols import Backbone, Kind, Stored
from ppvae_jax.backbone.scratch import kind as scratch
from ppvae_jax.config import SEMI_SUPERVISED

KINDS: dict[str, Kind] = {"scratch": scratch, "lm": lm, "english": english}
# The methods that a kind can run besides plugins.
BASELINES = {"scratch": (*SEMI_SUPERVISED, "fine-tune"), "english": ("prompt",)}


def restore(stored: Stored, mesh: Mesh, precision: str = "auto") -> Backbone:
    parts = KINDS[stored.manifest["kind"]].restore(stored, mesh, precision)
    return Backbone(*parts, mesh, stored)
