"""A condition as a model has it: its plugin, and what was kept of its examples and its review."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import chex
import jax
import numpy as np

from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.words import as_typed
from ppvae_jax.errors import UserError
from ppvae_jax.plugins.gated import GatedVAE
from ppvae_jax.plugins.plugin import Plugin, Sampling
from ppvae_jax.plugins.vae import PluginVAE
from ppvae_jax.runtime import checkpoints, files
from ppvae_jax.storage.store import Store
from ppvae_jax.validation import check_stored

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

    @property
    def fingerprint(self) -> str:
        return files.fingerprint(*self._packed())

    def save(self, store: Store, name: str, stamp: str | None = None) -> None:
        """`stamp` is a fingerprint of all that went into training it, or else it gets its own."""
        arrays, metadata = self._packed()
        metadata["backbone_fingerprint"] = store.manifest["backbone_fingerprint"]
        if self.prompt:
            files.make_private(store.path)
        store.write("plugins", name, arrays, {**metadata, "stamp": stamp or self.fingerprint})

    @classmethod
    def load(cls, store: Store, name: str) -> "Condition":
        """A stranger may have written it."""
        if not store.metadata("plugins", name):
            name = known_as(name, store.names("plugins"))
        params, metadata = store.read("plugins", name)
        with checkpoints.reading(store.place("plugins", name)):
            if metadata["backbone_fingerprint"] != store.manifest["backbone_fingerprint"]:
                raise UserError(
                    f"The plugin {name!r} was trained on another backbone. Train it on this one."
                )
            check_stored(metadata["sampling"])
            size = metadata["global_size"]
            module = (GatedVAE if metadata["gated"] else PluginVAE)(size, metadata["latent_size"])
            examples = params.pop("examples", hash_set([]))
            prompt = _prompt(name, params.pop("brief")) if "brief" in params else None
            if (preference := params.pop("taste", None)) is not None:
                chex.assert_shape(preference, (size + PREFERENCE_BUCKETS,))
            jax.eval_shape(module.apply, params, jax.ShapeDtypeStruct((size,), "float32"))
            least, most = map(int, metadata.get("lengths", (0, 0)))
            plugin = Plugin(module, params, Sampling(**metadata["sampling"]))
        return cls(plugin, examples, prompt, (least, most) if most else None, preference)

    def _packed(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its arrays and its metadata, under the keys of docs/format.md."""
        arrays = dict(self.plugin.params)
        metadata = {
            "global_size": self.plugin.module.global_size,
            "latent_size": self.plugin.module.latent_size,
            "gated": self.plugin.gated,
            "sampling": self.plugin.sampling._asdict(),
        }
        if len(self.examples):
            arrays["examples"] = self.examples
        if self.lengths:
            metadata["lengths"] = list(self.lengths)
        if self.preference is not None:
            arrays["taste"] = self.preference
        if self.prompt:  # Among the arrays, since listing the conditions reads all their metadata.
            texts = list(map(as_typed, self.prompt.texts))
            content = json.dumps({"texts": texts, "description": self.prompt.description})
            arrays["brief"] = np.frombuffer(content.encode(), np.uint8)
            metadata["texts"] = len(texts)
        return arrays, metadata


def known_as(name: str, names: Sequence[str]) -> str:
    """The condition that a user means."""
    if (found := files.spelled_as(" ".join(name.split()), names)) not in names:
        known = ", ".join(names) or "none"
        raise UserError(f"This model has no condition {found!r}. It has: {known}.")
    return found


def _prompt(name: str, packed: np.ndarray) -> Prompt:
    content = json.loads(packed.tobytes())
    if not isinstance(content["texts"], list):
        raise ValueError("Its texts are no list.")
    for text in (*content["texts"], content["description"]):
        str.encode(text)  # It raises an error for another type, or for half a character.
    return Prompt(name, content["texts"], content["description"])
