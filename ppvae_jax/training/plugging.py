"""New conditions from a user's examples, in any number, with nothing to tune."""

import collections
import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.config import defaults
from ppvae_jax.data.examples import Examples, Prompt
from ppvae_jax.data.words import MAX_CHARACTERS, sentence_of
from ppvae_jax.errors import CONTROL, UserError
from ppvae_jax.generation.generating import generate
from ppvae_jax.plugins.gated import GatedTrainer
from ppvae_jax.plugins.train import Cohort, Task, train_cohort
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.storage.condition import Condition
from ppvae_jax.training import checks
from ppvae_jax.training.plugins import conditions_of, settings_for

MAX_CONDITIONS = 2_000  # In one call.
_MOST_EXAMPLES = 5_000  # That a plugin learns from. Its steps would not get through many more.
_WORD = re.compile(r"[^\W\d_]{3}")
_MOST_SHARED = 200_000  # Negatives, of all the conditions that have their own.

Latents = dict[str, np.ndarray]


def plug(
    backbone: Backbone,
    examples: Examples,
    descriptions: Mapping[str, str],
    seed: int,
    negatives: Sequence[Condition] = (),
    alone: bool = False,
    neither: Sequence[str] = (),
) -> tuple[dict[str, Condition], dict[str, checks.Report]]:
    """Trains all the plugins in one vmapped run, by the method `ours`.

    `neither` are texts that meet none of the conditions.
    """
    rng = np.random.default_rng(seed)
    used = {n: _some(t, _MOST_EXAMPLES, rng) for n, t in usable(examples, descriptions).items()}
    prompts = {name: Prompt(name, used[name], descriptions.get(name, "")) for name in used}
    groups = [_with_topic(p) if backbone.decoder.needs(p) else p.texts for p in prompts.values()]
    each = max(20, tuning.STAND_INS // max(len(negatives), 1))
    groups += [stand_ins(backbone, condition, each, seed) for condition in negatives]
    groups += filter(None, [_some(list(filter(is_usable, neither)), tuning.STAND_INS, rng)])
    z_NxZ = backbone.encode(list(itertools.chain(*groups)))  # All at once, which fills the batches.
    parts = np.split(z_NxZ, np.cumsum(list(map(len, groups)))[:-1])
    latents, others = dict(zip(used, parts, strict=False)), parts[len(used) :]

    if alone:
        teams = [({name: own_NxZ}, others) for name, own_NxZ in latents.items()]
    else:
        teams = _teams(used, latents, others, rng)
    tasks = [_balanced(*team) for team in teams]
    ours, pool_PxZ = defaults().ours, backbone.summary.pool_PxZ
    settings = settings_for(backbone.stored.manifest, ours)
    cohort = Cohort.of(tasks, settings.beta, seed, pool_PxZ)
    plugins = train_cohort(GatedTrainer, cohort, settings, RunContext(backbone.mesh))
    conditions = conditions_of(backbone, plugins, tasks, prompts, examples, ours)
    found = {n: each for team in teams for n, each in checks.separation(*team, pool_PxZ).items()}
    reports = {
        name: checks.report(backbone, examples[name], used[name], found[name]) for name in used
    }
    return {name: conditions[name] for name in used}, reports


def stand_ins(backbone: Backbone, condition: Condition, count: int, seed: int) -> list[str]:
    """Texts of a condition: those that it kept, or else some that it writes."""
    if condition.prompt:
        return _with_topic(condition.prompt)[:count]
    return [text for _, text in generate(backbone, [condition], count, seed)]


def usable(examples: Examples, descriptions: Mapping[str, str]) -> Examples:
    """Each condition's texts without repeats, and without those that are blank or huge."""
    if not 0 < len(examples) <= MAX_CONDITIONS:
        raise UserError(f"There are {len(examples):,} conditions. Give 1 to {MAX_CONDITIONS:,}.")
    found = {}
    for name, texts in examples.items():
        if CONTROL.search(" ".join(str(name).split())):
            raise UserError(f"The name {name!r} has a control character. Remove it.")
        found[name] = list({sentence_of(t): t for t in filter(is_usable, texts)}.values())
        if not (found[name] or descriptions.get(name)):
            raise UserError(f"{name!r} has no example of 1 to {MAX_CHARACTERS:,} characters.")
    return found


def _with_topic(prompt: Prompt) -> list[str]:
    """Its texts, and as one more its name or description, whose meaning the encoder knows."""
    if prompt.description or _WORD.search(prompt.topic):
        return [*prompt.texts, prompt.topic]
    return list(prompt.texts)


def is_usable(text: str) -> bool:
    return len(text) <= MAX_CHARACTERS and bool(sentence_of(text))


def _some(texts: list[str], most: int, rng: np.random.Generator) -> list[str]:
    return [texts[i] for i in rng.permutation(len(texts))[:most]]


def _teams(
    texts: Examples, latents: Latents, others: list[np.ndarray], rng: np.random.Generator
) -> list[tuple[Latents, list[np.ndarray]]]:
    """Conditions are each other's negatives. But a text is none for a condition that has it too.

    So one that shares texts gets a sample of the others, in as many parts as it has rivals.
    """
    counts = collections.Counter(itertools.chain(*texts.values()))
    sharing = {n: latents[n] for n, own in texts.items() if any(counts[text] > 1 for text in own)}
    rest = {name: z_NxZ for name, z_NxZ in latents.items() if name not in sharing}
    teams = [(rest, [*sharing.values(), *others])] if rest else []
    groups = [*latents.values(), *others]
    z_NxZ, size_G = np.concat(groups), np.array(list(map(len, groups)))
    group_N = np.arange(len(groups)).repeat(size_G)
    number = {text: i for i, text in enumerate(counts)}
    text_N = np.full(len(z_NxZ), -1)  # The number of each latent's text, if that is an example.
    for k, own in enumerate(texts.values()):
        text_N[np.flatnonzero(group_N == k)[: len(own)]] = list(map(number.get, own))
    for k, name in ((k, name) for k, name in enumerate(texts) if name in sharing):
        foreign_N = (group_N != k) & ~np.isin(text_N, [number[text] for text in texts[name]])
        # Small groups count as much as large ones.
        order_N = np.argsort(rng.exponential(size_G[group_N]))
        rows = order_N[foreign_N[order_N]][: min(tuning.STAND_INS, _MOST_SHARED // len(sharing))]
        rivals = min(len(groups) - 1, tuning.MOST_RIVALS, len(rows))
        teams.append(({name: latents[name]}, np.array_split(z_NxZ[rows], rivals) if rivals else []))
    return teams


def _balanced(latents: Latents, others: Sequence[np.ndarray]) -> Task:
    size = min(tuning.BALANCED_SIZE, max(map(len, [*latents.values(), *others])))

    def repeated(z_NxZ: np.ndarray) -> np.ndarray:
        return np.tile(z_NxZ, (max(1, size // len(z_NxZ)), 1))

    # Our gate only asks whether gamma is above 0.
    return Task({n: repeated(z) for n, z in latents.items()}, 1.0, list(map(repeated, others)))
