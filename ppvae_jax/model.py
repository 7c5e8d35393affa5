"""Backbones and plugins into a model folder, and out again."""

from typing import Any

import numpy as np
from etils import epath
from jax.sharding import Mesh

from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.backbone.modules import PretrainVAE
from ppvae_jax.backbone.summary import Summary
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.plugins.module import GatedVAE, Plugin, PluginVAE, Sampling
from ppvae_jax.runtime import files, floats
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.store import Store


def save_backbone(path: epath.Path, backbone: Backbone, recipe: dict[str, Any]) -> Store:
    """`recipe` says how the backbone was made. Its `backbone` settings rebuild it."""
    manifest = {"backbone_fingerprint": backbone.fingerprint, "recipe": recipe}
    return Store.create(path, manifest, backbone.tokenizer.json, backbone.arrays)


def load_backbone(store: Store, mesh: Mesh, precision: str = "auto") -> Backbone:
    arrays, tokenizer_json = store.read_backbone()
    text = tokenizer_json.decode(errors="replace")
    if files.fingerprint(arrays, text) != store.manifest.get("backbone_fingerprint"):
        raise UserError(
            f"The backbone or tokenizer in {store.path} is not the one its manifest names."
        )
    recipe, tokenizer = store.manifest["recipe"], Tokenizer(text)
    dtype = meshes.compute_dtype(mesh, precision)
    vae = PretrainVAE(tokenizer.size, **recipe["backbone"]["model"], dtype=dtype)
    params = floats.cast(arrays, np.float32)
    summary = Summary(**params.pop("summary"))
    return Backbone(vae, params, tokenizer, recipe["backbone"]["max_tokens"], mesh, summary)


def save_plugin(store: Store, name: str, plugin: Plugin, stamp: str) -> None:
    """`stamp` is a fingerprint of all that went into training it."""
    metadata = {
        "backbone_fingerprint": store.manifest["backbone_fingerprint"],
        "global_size": plugin.module.global_size,
        "latent_size": plugin.module.latent_size,
        "gated": isinstance(plugin.module, GatedVAE),
        "sampling": plugin.sampling._asdict(),
        "stamp": stamp,
    }
    store.write("plugins", name, plugin.params, metadata)


def load_plugin(store: Store, name: str) -> Plugin:
    if not store.metadata("plugins", name):
        known = ", ".join(store.names("plugins")) or "none"
        raise UserError(f"{store.path} has no condition {name!r}. It has: {known}.")
    params, metadata = store.read("plugins", name)
    if metadata["backbone_fingerprint"] != store.manifest["backbone_fingerprint"]:
        raise UserError(
            f"The plugin {name!r} was trained on another backbone. Train it on this one."
        )
    kind = GatedVAE if metadata["gated"] else PluginVAE
    module = kind(metadata["global_size"], metadata["latent_size"])
    return Plugin(module, params, Sampling(**metadata["sampling"]))
