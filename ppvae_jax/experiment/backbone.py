"""The backbone stage: restore or pretrain one, and start the workdir's model folder with it."""

import itertools

from etils import epath

from ppvae_jax.experiment.inputs import Inputs
from ppvae_jax.runtime import cluster, console
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.storage.store import Store
from ppvae_jax.training.backbones import create_backbone, recipe_of


def backbone_stage(inputs: Inputs, path: epath.Path, context: RunContext) -> Store:
    """The model folder at `path`, which then holds the config's backbone."""
    earlier = Store.open(path) if Store.exists(path) else None
    if inputs.restored:
        if earlier and earlier.manifest == inputs.restored.manifest:
            return earlier
        stored = inputs.restored.read_backbone()
    else:
        assert inputs.corpus
        stamp = recipe_of(inputs.corpus, inputs.config)["stamp"]
        current = earlier and earlier.manifest["recipe"].get("stamp") == stamp
        phrased = bool(inputs.config.ours.sampling.phrase_bonus)
        if earlier and current and ("phrases" in earlier.manifest or not phrased):
            return earlier
        stored = create_backbone(inputs.corpus, inputs.config, context.within(f"backbone-{stamp}"))
    cluster.on_leader(lambda: _set_aside(path))
    return Store.create(path, stored)


def _set_aside(path: epath.Path) -> None:
    """A model with another backbone may have taken hours, and may hold the user's plugins."""
    if not path.exists() or Store.is_unfinished(path):
        return
    places = (path.with_name(f"{path.name}-earlier-{n}") for n in itertools.count(1))
    place = next(place for place in places if not place.exists())
    path.rename(place)
    console.note(f"{path} is not of this backbone. It is kept as {place}.")
