"""Making conditions of trained plugins, for the commands and the experiments alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.config import defaults
from ppvae_jax.data.examples import Examples, Prompt
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.words import MAX_CHARACTERS, length_of
from ppvae_jax.plugins.gated import sharpness
from ppvae_jax.plugins.plugin import Plugin, Sampling
from ppvae_jax.plugins.train import Task
from ppvae_jax.plugins.vae import PluginVAE, zeros
from ppvae_jax.storage.condition import Condition


def conditions_of(
    backbone: Backbone,
    plugins: Mapping[str, Plugin],
    tasks: Sequence[Task],
    prompts: Mapping[str, Prompt],
    examples: Examples,
    ours: ConfigDict,
) -> dict[str, Condition]:
    """The trained `plugins`, each with the sampling that suits it. What `ours` sets holds.

    `prompts` have those of the `examples` that were learned from, and `tasks` their latents.
    """
    settings = settings_for(backbone.stored.manifest, ours).sampling
    conditions = {}
    for task in tasks:
        lengths = _lengths({name: prompts[name].texts for name in task.latents})
        for name, latents_NxZ in task.latents.items():
            plugin, prompt = plugins[name], prompts[name]
            if plugin.gated:
                sampling = fitted_sampling(plugin, latents_NxZ, task.rivals, settings)
                sampling = _with_phrases(sampling, plugin, prompt.texts)
                plugin = plugin._replace(sampling=Sampling.of(ours.sampling, sampling))
            known = hash_set(map(backbone.summary.words_of, examples[name]))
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
    counts = {name: list(map(length_of, texts)) for name, texts in enough.items()}
    longest = max((np.quantile(own, 1 - tuning.BEYOND) for own in counts.values()), default=0)
    shortest = min((np.quantile(own, tuning.BEYOND) for own in counts.values()), default=0)
    found = {}
    for name, own in counts.items():
        least = min(own) if shortest < min(own) else 0
        most = max(own) if max(own) < longest else MAX_CHARACTERS
        if (least, most) != (0, MAX_CHARACTERS):
            found[name] = least, most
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


def bare_prompt(backbone: Backbone, prompt: Prompt, asked: ConfigDict | None = None) -> Condition:
    """The baseline of a prompted backbone: examples at random, with no plugin and no gate.

    Examples are chosen by a latent's direction from their centre. A short latent would point away
    from that centre, and so choose the least typical ones.
    """
    sampling = Sampling.of(settings_for(backbone.stored.manifest, asked).sampling)
    sampling = sampling._replace(scale=0.0, noise=1_000.0, drafts=1)
    return prior_of(backbone, prompt).with_sampling(**sampling._asdict())


def settings_for(manifest: Mapping[str, Any], asked: ConfigDict | None = None) -> ConfigDict:
    """`config.ours`, with a model's own value wherever `asked` has None, or else the usual one."""
    own = {**manifest.get("training", {}), "sampling": manifest.get("sampling", {})}
    layers = map(flatten_dict, (tuning.OURS, own, (asked or defaults().ours).to_dict()))
    return ConfigDict(unflatten_dict({k: v for x in layers for k, v in x.items() if v is not None}))
