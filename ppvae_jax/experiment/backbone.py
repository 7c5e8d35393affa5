"""The backbone stage: restore or pretrain one, and start the workdir's model folder with it."""

import itertools
from typing import Any

from etils import epath

from ppvae_jax import model
from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.backbone.pretrain import pretrain
from ppvae_jax.experiment.inputs import Inputs
from ppvae_jax.runtime import cluster, console, files
from ppvae_jax.runtime.loop import Site
from ppvae_jax.store import Store


def backbone_stage(inputs: Inputs, path: epath.Path, site: Site) -> tuple[Backbone, Store]:
    config, source = inputs.config, inputs.restored
    recipe = source.manifest["recipe"] if source else _recipe(inputs)
    if Store.exists(path):
        store = Store.open(path)
        if source and store.manifest == source.manifest:
            return model.load_backbone(store, site.mesh, config.precision), store
        if not source and store.manifest["recipe"]["stamp"] == recipe["stamp"]:
            return model.load_backbone(store, site.mesh, config.precision), store

    if source:
        backbone = model.load_backbone(source, site.mesh, config.precision)
    else:
        assert inputs.corpus
        place = site.within(f"backbone-{recipe['stamp']}")
        backbone, dev = pretrain(inputs.corpus, config, place)
        recipe = {**recipe, "figures": dev}
    if path.exists():
        cluster.on_leader(lambda: _set_aside(path))
    return backbone, model.save_backbone(path, backbone, recipe)


def _recipe(inputs: Inputs) -> dict[str, Any]:
    """All that the weights depend on. The mesh is no part of it: a run may resume on another."""
    assert inputs.corpus
    config, corpus = inputs.config, inputs.corpus
    settings = config.backbone.to_dict()
    recipe = {
        "corpus": config.data.name,
        "corpus_fingerprint": corpus.fingerprint,
        "train_sentences": corpus.size("train"),
        "max_words": config.data.max_words,
        "precision": config.precision,
        "backbone": {k: v for k, v in settings.items() if k not in ("restore", "log_every")},
    }
    return {**recipe, "stamp": files.fingerprint(recipe)}


def _set_aside(path: epath.Path) -> None:
    """A model with another backbone may have taken hours, and may hold the user's plugins."""
    places = (path.with_name(f"{path.name}-earlier-{n}") for n in itertools.count(1))
    place = next(place for place in places if not place.exists())
    path.rename(place)
    console.note(f"{path} is not of this backbone. It is kept as {place}.")
