"""Backbones and plugins into a model folder, and out again."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath
from jax.sharding import Mesh

from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.backbone.pretrain import kind_of
from ppvae_jax.backbone.summary import Summary
from ppvae_jax.data import shipped
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.errors import UserError
from ppvae_jax.plugins.module import GatedVAE, Plugin, PluginVAE, Sampling
from ppvae_jax.runtime import files, floats
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.store import Store


def save_backbone(
    path: epath.Path, backbone: Backbone, recipe: dict[str, Any], **more: Any
) -> Store:
    """`recipe` says how the backbone was made. Its `backbone` settings rebuild it."""
    manifest = {"backbone_fingerprint": backbone.fingerprint, "recipe": recipe, **more}
    return Store.create(path, manifest, backbone.tokenizer.json, backbone.arrays)


def place_for(path: epath.PathLike) -> epath.Path:
    """Where a model may be written: to a model folder of the user's, or where nothing else is."""
    place = files.absolute(path)
    if str(path) in shipped.models() or place in map(epath.Path, shipped.models().values()):
        raise UserError(
            f"{path} names a shipped model, which is read-only. "
            f"Name a folder of your own, as in: ppvae plug NEW FILE --from {place.name}."
        )
    if place.exists() and not Store.exists(place) and not Store.is_unfinished(place):
        raise UserError(f"{path} exists, and is no model. Name a new folder.")
    return place


def copy_backbone(source: Store, path: epath.Path) -> None:
    arrays, tokenizer_json = source.read_backbone()
    Store.create(path, source.manifest, tokenizer_json.decode(), arrays)


def move(path: epath.Path, place: epath.Path, force: bool) -> None:
    """Puts a finished model in its place. The one that was there is left beside `path`."""
    if Store.exists(place_for(place)) and not force:
        raise UserError(f"{place} has become a model meanwhile. The new one is in {path}.")
    old = path.with_name("replaced")
    try:
        if place.exists():
            old.rmtree(missing_ok=True)
            place.rename(old)
        for own in Store.strangers(old) if old.exists() else ():
            own.rename(path / own.name)
        path.rename(place)
    except OSError as error:
        raise UserError(
            f"Cannot replace {place}: {error.strerror}. The model is {path}."
        ) from error


def load_backbone(store: Store, mesh: Mesh, precision: str = "auto") -> Backbone:
    arrays, tokenizer_json = store.read_backbone()
    text = tokenizer_json.decode(errors="replace")
    if files.fingerprint(arrays, text) != store.manifest.get("backbone_fingerprint"):
        raise UserError(
            f"The backbone or tokenizer in {store.path} is not the one its manifest names."
        )
    recipe, arrays = store.manifest["recipe"], floats.cast(arrays, np.float32)
    summary, dtype = Summary(**arrays.pop("summary")), meshes.compute_dtype(mesh, precision)
    backbone = kind_of(recipe["backbone"]).restore(arrays, text, recipe, mesh, dtype)
    return dataclasses.replace(backbone, summary=summary)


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
    examples = {"examples": plugin.examples} if len(plugin.examples) else {}
    store.write("plugins", name, {**plugin.params, **examples}, metadata)


def add_plugins(store: Store, plugins: Mapping[str, Plugin], force: bool) -> None:
    """Leaves those alone that the folder has already. Any other of the same name needs `force`."""
    taken, stamps = store.names("plugins"), {}
    plugins = {files.spelled_as(name, taken): plugin for name, plugin in plugins.items()}
    for name, plugin in plugins.items():
        stamp = _content(plugin)
        if force or name not in taken or _content(load_plugin(store, name)) != stamp:
            stamps[name] = stamp
    check_free(stamps, taken, store.path, force)
    for name, stamp in stamps.items():
        save_plugin(store, name, plugins[name], stamp)


def check_free(names: Iterable[str], taken: Sequence[str], path: epath.Path, force: bool) -> None:
    clashes = [name for name in names if files.spelled_as(name, taken) in taken]
    if clashes and not force:
        more = f" and {len(clashes) - 1} more" if clashes[1:] else ""
        raise UserError(f"{path} already has {clashes[0]!r}{more}. Pass --force to replace.")


def _content(plugin: Plugin) -> str:
    return files.fingerprint(plugin.params, plugin.sampling, plugin.examples)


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
    examples = params.pop("examples", hash_set([]))
    return Plugin(module, params, Sampling(**metadata["sampling"]), examples)
