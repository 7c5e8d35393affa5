"""Fitting plugins to a frozen backbone, for the commands and the experiments alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.config import defaults
from ppvae_jax.data.examples import MAX_CHARACTERS, Examples, Prompt
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.words import length_of
from ppvae_jax.plugins.gated import GatedTrainer, sharpness
from ppvae_jax.plugins.plugin import Plugin, Sampling, Trainer
from ppvae_jax.plugins.train import Cohort, Task, train_cohort
from ppvae_jax.plugins.vae import PluginVAE, zeros
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.storage.condition import Condition


def fit_plugins(
    backbone: Backbone,
    prompts: Sequence[Prompt],
    tasks: Sequence[Task],
    kind: type[Trainer],
    settings: ConfigDict,
    context: RunContext,
    seed: int,
    variants: Mapping[str, tuple[str, str, float]] | None = None,
    name: str = "plugins",
    given: Examples | None = None,
) -> dict[str, Condition]:
    """Trains a plugin for each condition of the `tasks`, and returns the conditions by name.

    `prompts` have the examples' texts, and `tasks` their latents. If the prompts have only some of
    the examples, `given` has all. `variants` trains copies instead: it maps a new name to a
    condition, a field of that condition's `Spec`, and another value for the field.
    """
    asked = settings
    if kind is GatedTrainer:
        settings = settings_for(backbone.stored.manifest, asked)
    cohort = Cohort.of(tasks, settings.beta, seed, backbone.summary.pool_PxZ)
    if variants:
        plugins = train_cohort(kind, cohort.variants(variants), settings, context, name)
        return {name: Condition(plugin) for name, plugin in plugins.items()}

    plugins = train_cohort(kind, cohort, settings, context, name)
    prompt_of, conditions = {prompt.name: prompt for prompt in prompts}, {}
    for task in tasks:
        lengths = _lengths({name: prompt_of[name].texts for name in task.latents})
        for name, latents_NxZ in task.latents.items():
            plugin, prompt = plugins[name], prompt_of[name]
            if plugin.gated:
                sampling = fitted_sampling(plugin, latents_NxZ, task.rivals, settings.sampling)
                sampling = _with_phrases(sampling, plugin, prompt.texts)
                plugin = plugin._replace(sampling=Sampling.of(asked.sampling, sampling))
            known = hash_set(map(backbone.summary.words_of, given[name] if given else prompt.texts))
            needed = backbone.decoder.needs(prompt)
            conditions[name] = Condition(plugin, known, needed, lengths.get(name))
    return conditions


def fitted_sampling(
    plugin: Plugin, examples_NxZ: np.ndarray, rivals: int, settings: ConfigDict
) -> Sampling:
    """A `config.ours.sampling`, fitted to a gated plugin's condition.

    Gates differ in how sure they get, so the margin is the score that the share `strictness` of
    its own examples fall under. A longer latent repeats itself, unless it has more noise.
    """
    margin = float(np.quantile(plugin.score(examples_NxZ), settings.strictness))
    return Sampling.of(settings)._replace(
        scale=min(settings.scale * sharpness(rivals), settings.most_scale),
        noise=settings.noise * sharpness(rivals) ** 0.25,
        margin=margin * settings.margin_share,
    )


def _lengths(rivals: Mapping[str, Sequence[str]]) -> dict[str, tuple[int, int]]:
    """The fewest and most words of each condition that nearly all of some rival lies beyond."""
    enough = {name: texts for name, texts in rivals.items() if len(texts) >= tuning.RANGE_FROM}
    counts, found = {name: list(map(length_of, texts)) for name, texts in enough.items()}, {}
    ends = [np.quantile(own, [1 - tuning.BEYOND, tuning.BEYOND]) for own in counts.values()]
    longest, shortest = max((e[0] for e in ends), default=0), min((e[1] for e in ends), default=0)
    for name, own in counts.items():
        least, most = min(own), max(own)
        if shortest < least or most < longest:
            found[name] = least * int(shortest < least), most if most < longest else MAX_CHARACTERS
    return found


def _with_phrases(sampling: Sampling, plugin: Plugin, examples: Sequence[str]) -> Sampling:
    """Each word is another chance to go wrong, so short texts bear more randomness.

    Few or alike examples give long latents, which leave the decoder no choice, and are shortened.
    """
    if not (sampling.phrase_bonus and examples):
        return sampling
    shortness = tuning.USUAL_WORDS / np.mean([*map(length_of, examples)])
    factor = float(np.clip(shortness**tuning.LENGTH_POWER, *tuning.LENGTH_FACTOR))
    size = float(np.sqrt(np.mean(plugin.sample(jax.random.key(0), 256) ** 2)))
    return sampling._replace(
        scale=min(sampling.scale, round(tuning.LONGEST_LATENT / size, 2)),
        noise=round(factor * sampling.noise, 2),
        temperature=round(factor * sampling.temperature, 1),
    )


def prior_of(backbone: Backbone, prompt: Prompt | None = None) -> Condition:
    """The backbone's prior, as a condition whose plugin gives only noise.

    A decoder that was trained with blur takes short latents, as our plugins' are.
    """
    sampling = Sampling.of(settings_for(backbone.stored.manifest).sampling)._replace(scale=0.0)
    module = PluginVAE(backbone.encoder.latent_size, 1)
    params = zeros(module, np.zeros(module.global_size))
    noise = sampling.noise if backbone.blurred else 1.0
    return Condition(Plugin(module, params, sampling._replace(noise=noise)), prompt=prompt)


def settings_for(manifest: Mapping[str, Any], asked: ConfigDict | None = None) -> ConfigDict:
    """`config.ours`, with a model's own value wherever `asked` has None, or else the usual one."""
    own = {**manifest.get("training", {}), "sampling": manifest.get("sampling", {})}
    layers = map(flatten_dict, (tuning.OURS, own, (asked or defaults().ours).to_dict()))
    return ConfigDict(unflatten_dict({k: v for x in layers for k, v in x.items() if v is not None}))
