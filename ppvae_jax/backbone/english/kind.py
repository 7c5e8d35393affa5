"""How this kind of backbone is described and restored. Nothing of it is trained."""

import dataclasses
import functools
import json
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax.sharding import Mesh

from ppvae_jax import tuning
from ppvae_jax.backbone.english.decoder import PromptedDecoder
from ppvae_jax.backbone.protocols import Stored, Summary
from ppvae_jax.backbone.published import bert, hub, llama
from ppvae_jax.data import shipped
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.words import as_typed
from ppvae_jax.errors import NoServerError

_REMEMBERED = 20_000
_NO_DECODER = {"name": None, "revision": None, "sha256": None}


@dataclasses.dataclass(frozen=True, eq=False)
class SentenceEncoder:
    """A published encoder's whole embeddings are the latents."""

    embed: bert.Embedder
    known: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    semantic = True

    @property
    def latent_size(self) -> int:
        return self.embed.width

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """It remembers them, since examples are read to train on, to prompt with and to judge."""
        typed = list(map(as_typed, texts))
        if len(self.known) > _REMEMBERED:
            self.known.clear()
        new = [text for text in dict.fromkeys(typed) if text not in self.known]
        self.known.update(zip(new, self.embed(new) * self.latent_size**0.5, strict=True))
        latents = [self.known[text] for text in typed]
        return np.array(latents, np.float32).reshape(-1, self.latent_size)


def describe(
    encoder: str | None = None, decoder: str | None = None, served: bool = False
) -> Stored:
    """Of these published models, or the default ones, whose decoder is fetched on first use.

    One that is `served` has no decoder of its own, and each call must name a server.
    """
    pinned = _NO_DECODER if served else _pin_decoder(decoder or hub.SMOLLM2)
    base = {"encoder": bert.pin(encoder or hub.MINILM), "decoder": pinned}
    recipe = {"backbone": {"base": {role: base[role]["name"] for role in base}}, "base": base}
    return stored({"kind": "english", "recipe": recipe, **tuning.ENGLISH_PLUGINS})


def stored(manifest: Mapping[str, Any]) -> Stored:
    """Plugins depend on the encoder's files and usage, so the arrays and fingerprint have those."""
    pinned = manifest["recipe"]["base"]["encoder"]
    hashes = json.dumps(pinned["sha256"] | pinned.get("usage", {}), sort_keys=True)
    texts = {"pool": (shipped.ENGLISH / "pool.txt").read_bytes(), "encoder": hashes.encode()}
    return Stored(manifest, "{}", {key: np.frombuffer(b, np.uint8) for key, b in texts.items()})


def restore(
    stored: Stored, mesh: Mesh, precision: str
) -> tuple[SentenceEncoder, PromptedDecoder, Summary]:
    base = stored.manifest["recipe"]["base"]
    encoder = SentenceEncoder(bert.Embedder.pinned(base["encoder"], mesh))
    find = functools.partial(_find_decoder, dict(base["decoder"]))
    decoder = PromptedDecoder(find, encoder, mesh, precision)
    pool_PxZ = encoder.encode(stored.arrays["pool"].tobytes().decode().splitlines())
    return encoder, decoder, Summary(pool_PxZ, hash_set([]), hash_set([]))


def _pin_decoder(name: str) -> dict[str, Any]:
    if name == hub.SMOLLM2 and not hub.available(name):
        return hub.SMOLLM2_PIN
    llama.read_config(hub.preview(name))
    return hub.pin(name)


def _find_decoder(pinned: Mapping[str, Any]) -> pathlib.Path:
    if pinned == _NO_DECODER:
        raise NoServerError("This model writes with a server, which you name each time.")
    return hub.find_pinned(pinned)
