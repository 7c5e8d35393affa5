"""The one place where a stored backbone's kind is looked at."""

from jax.sharding import Mesh

from ppvae_jax.backbone.english import kind as english
from ppvae_jax.backbone.lm import kind as lm
from ppvae_jax.backbone.protocols import Backbone, Stored
from ppvae_jax.backbone.scratch import kind as scratch
from ppvae_jax.config import SEMI_SUPERVISED

# Each has `restore(stored, mesh, precision)`, for an `Encoder`, a `Decoder` and a `Summary`.
KINDS = {"scratch": scratch, "lm": lm, "english": english}
# The methods that a kind can run besides plugins.
BASELINES = {"scratch": (*SEMI_SUPERVISED, "fine-tune"), "english": ("prompt",)}


def restore(stored: Stored, mesh: Mesh, precision: str = "auto") -> Backbone:
    encoder, decoder, summary = KINDS[stored.manifest["kind"]].restore(stored, mesh, precision)
    return Backbone(encoder, decoder, summary, mesh, stored)
