"""The backbone stage: restore or pretrain one, and start the workdir's model folder with it."""

import itertools

from etils import epath

from ppvae_jax import model
from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.backbone.pretrain import kind_of, pretrain, recipe_of
from ppvae_jax.experiment.inputs import Inputs
from ppvae_jax.runtime import cluster, console
from ppvae_jax.runtime.loop import Site
from ppvae_jax.store import Store


def backbone_stage(inputs: Inputs, path: epath.Path, site: Site) -> tuple[Backbone, Store]:
    config, source = inputs.config, inputs.restored
    if source:
        recipe = source.manifest["recipe"]
    else:
        assert inputs.corpus
        recipe = recipe_of(inputs.corpus, config)
    if Store.exists(path):
        store = Store.open(path)
        if source and store.manifest == source.manifest:
            return model.load_backbone(store, site.mesh, config.precision), store
        if not source and store.manifest["recipe"]["stamp"] == recipe["stamp"]:
            return model.load_backbone(store, site.mesh, config.precision), store

    if source:
        backbone = model.load_backbone(source, site.mesh, config.precision)
        more = {k: v for k, v in source.manifest.items() if k in ("spellings", "sampling")}
    else:
        assert inputs.corpus
        place = site.within(f"backbone-{recipe['stamp']}")
        sentences = (row.text for row in inputs.corpus.read("train"))
        tokenizer = kind_of(config.backbone).learn_tokenizer(sentences, config.backbone)
        backbone, dev = pretrain(inputs.corpus, tokenizer, config, place)
        recipe, more = {**recipe, "figures": dev}, {"sampling": config.ours.sampling.to_dict()}
    if path.exists():
        cluster.on_leader(lambda: _set_aside(path))
    return backbone, model.save_backbone(path, backbone, recipe, **more)


def _set_aside(path: epath.Path) -> None:
    """A model with another backbone may have taken hours, and may hold the user's plugins."""
    places = (path.with_name(f"{path.name}-earlier-{n}") for n in itertools.count(1))
    place = next(place for place in places if not place.exists())
    path.rename(place)
    console.note(f"{path} is not of this backbone. It is kept as {place}.")
