"""Fitting plugins to a frozen backbone, for the commands and the experiments alike."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from ml_collections import ConfigDict

from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.config import defaults
from ppvae_jax.data.examples import Examples
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.plugins.protocol import Trainer
from ppvae_jax.plugins.train import Cohort, Task, train_plugins
from ppvae_jax.plugins.vae import VAEPlugin
from ppvae_jax.runtime.loop import RunContext


def fit_plugins(
    backbone: Backbone,
    examples: Examples,
    tasks: Sequence[Task],
    kind: type[Trainer],
    settings: ConfigDict,
    context: RunContext,
    seed: int,
    variants: Mapping[str, tuple[str, str, float]] | None = None,
    name: str = "plugins",
) -> dict[str, VAEPlugin]:
    """A plugin for each condition of the `tasks`, which hold the latents of the `examples`.

    `variants` trains copies in their place: by its name, each one's condition, a field of that
    condition's `Spec`, and another value for it.
    """
    cohort = Cohort.of(tasks, settings.beta, seed, backbone.summary.pool_PxZ)
    plugins = train_plugins(
        kind, cohort.variants(variants) if variants else cohort, settings, context, name
    )
    for condition in set(plugins) & set(examples):
        known = hash_set(map(backbone.summary.words_of, examples[condition]))
        plugins[condition] = dataclasses.replace(plugins[condition], examples=known)
    return plugins


def settings_for(
    backbone: Backbone, asked: ConfigDict | None = None, overridden: Collection[str] = ()
) -> ConfigDict:
    """`config.ours`, with the sampling that suits this backbone wherever `asked` has the default.

    A key of `sampling` that is `overridden` holds even so.
    """
    usual, settings = defaults().ours.sampling, (asked or defaults().ours).to_dict()
    own = {k: v for k, v in settings["sampling"].items() if k in overridden or v != usual.get(k)}
    settings["sampling"] |= {**backbone.stored.manifest.get("sampling", {}), **own}
    return ConfigDict(settings)
