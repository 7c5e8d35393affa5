"""The one place where a stored backbone's kind is looked at."""

from jax.sharding import Mesh

from ppvae_jax.backbone.english import kind as english
from ppvae_jax.backbone.lm import kind as lm
from ppvae_jax.backbone.protocols import Backbone, Kind, Stored
from ppvae_jax.backbone.scratch import kind as scratch

KINDS: dict[str, Kind] = {"scratch": scratch, "lm": lm, "english": english}


def restore(stored: Stored, mesh: Mesh, precision: str = "auto") -> Backbone:
    parts = KINDS[stored.manifest["kind"]].restore(stored, mesh, precision)
    return Backbone(*parts, mesh, stored)
