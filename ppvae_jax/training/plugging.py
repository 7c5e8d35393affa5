"""New conditions from a user's examples, in any number, with nothing to tune."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data.examples import MAX_CHARACTERS, Brief, Examples
from ppvae_jax.data.hashes import hash_set
from ppvae_jax.data.words import sentence_of
from ppvae_jax.errors import CONTROL, UserError
from ppvae_jax.generation.filters import claims
from ppvae_jax.generation.generating import generate
from ppvae_jax.plugins.gated import GatedPlugin, GatedTrainer
from ppvae_jax.plugins.protocol import Plugin
from ppvae_jax.plugins.train import Task
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.training import checks
from ppvae_jax.training.plugins import fit_plugins, settings_for

MAX_CONDITIONS = 2_000  # In one call.
_MOST_EXAMPLES = 5_000  # That a plugin learns from. Its steps would not get through many more.
_WORD = re.compile(r"[^\W\d_]{3}")
_MOST_CLAIMED = 10_000  # Unlabelled texts that the gates read.


def plug(
    backbone: Backbone,
    examples: Examples,
    descriptions: Mapping[str, str],
    seed: int,
    negatives: Sequence[Plugin] = (),
    alone: bool = False,
) -> tuple[dict[str, GatedPlugin], dict[str, checks.Report]]:
    """Trains all the plugins in one vmapped run, by the method `ours`."""
    check_described(descriptions, backbone.decoder.prompted)
    rng, used = np.random.default_rng(seed), usable(examples, descriptions)
    for name, texts in used.items():
        used[name] = [texts[i] for i in rng.permutation(len(texts))[:_MOST_EXAMPLES]]
    briefs = [Brief(name, texts, descriptions.get(name, "")) for name, texts in used.items()]
    each = max(20, tuning.STAND_INS // max(len(negatives), 1))
    groups = [_lesson(brief) if backbone.decoder.prompted else brief.texts for brief in briefs]
    groups += [
        _lesson(p.brief)[:each] if p.brief else list(generate(backbone, p, each, seed))
        for p in negatives
    ]
    z_NxZ = backbone.encode(list(itertools.chain(*groups)))  # All at once, which fills the batches.
    parts = np.split(z_NxZ, np.cumsum(list(map(len, groups)))[:-1])
    latents, others = dict(zip(used, parts, strict=False)), parts[len(used) :]

    teams = [{name: z} for name, z in latents.items()] if alone else [latents]
    tasks, context = [_balanced(team, others) for team in teams], RunContext(backbone.mesh)
    plugins = fit_plugins(
        backbone, briefs, tasks, GatedTrainer, settings_for(backbone), context, seed
    )
    for name in plugins:  # Of all that were given, and not just of those that it learned from.
        given = hash_set(map(backbone.summary.words_of, examples[name]))
        plugins[name] = dataclasses.replace(plugins[name], examples=given)
    reports = {
        name: checks.report(backbone, examples[name], used[name], separation)
        for team in teams
        for name, separation in checks.separation(team, others, backbone.summary.pool_PxZ).items()
    }
    return cast(dict[str, GatedPlugin], plugins), reports


def self_train(
    backbone: Backbone,
    examples: Examples,
    descriptions: Mapping[str, str],
    unlabelled: Sequence[str],
    seed: int,
) -> tuple[dict[str, GatedPlugin], Examples]:
    """Plugins that learn again with the unlabelled texts that they claim, and those texts."""
    plugins, reports = plug(backbone, examples, descriptions, seed)
    checks.warn(reports)
    spare = [text for text in unlabelled if _is_usable(text)]
    if not (spare := spare[:: 1 + len(spare) // _MOST_CLAIMED]):
        return plugins, {}
    own_KxN = claims(backbone, list(plugins.values()), spare) > 0
    claimed = {
        n: list(itertools.compress(spare, own_N)) for n, own_N in zip(plugins, own_KxN, strict=True)
    }
    return plug(backbone, {n: examples[n] + claimed[n] for n in plugins}, descriptions, seed)[
        0
    ], claimed


def check_described(descriptions: Mapping[str, str], prompted: bool) -> None:
    if descriptions and not prompted:
        raise UserError("Only the backbone english reads descriptions. Use it, or leave them out.")


def usable(examples: Examples, descriptions: Mapping[str, str]) -> Examples:
    """Each condition's texts without repeats, and without those that are blank or huge."""
    if not 0 < len(examples) <= MAX_CONDITIONS:
        raise UserError(f"There are {len(examples):,} conditions. Give 1 to {MAX_CONDITIONS:,}.")
    found = {}
    for name, texts in examples.items():
        if CONTROL.search(" ".join(str(name).split())):
            raise UserError(f"The name {name!r} has a control character. Remove it.")
        found[name] = list({sentence_of(t): t for t in filter(_is_usable, texts)}.values())
        if not (found[name] or descriptions.get(name)):
            raise UserError(f"{name!r} has no example of 1 to {MAX_CHARACTERS:,} characters.")
    return found


def _lesson(brief: Brief) -> list[str]:
    """A published encoder knows what a name or a description means, so that is an example too."""
    return (
        [*brief.texts, brief.topic]
        if brief.description or _WORD.search(brief.topic)
        else [*brief.texts]
    )


def _is_usable(text: str) -> bool:
    return len(text) <= MAX_CHARACTERS and bool(sentence_of(text))


def _balanced(latents: dict[str, np.ndarray], others: Sequence[np.ndarray]) -> Task:
    size = min(tuning.BALANCED_SIZE, max(map(len, [*latents.values(), *others])))

    def repeated(z_NxZ: np.ndarray) -> np.ndarray:
        return np.tile(z_NxZ, (max(1, size // len(z_NxZ)), 1))

    # Our gate only asks whether gamma is above 0.
    return Task({n: repeated(z) for n, z in latents.items()}, 1.0, list(map(repeated, others)))
