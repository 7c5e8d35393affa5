"""The plugin stage: one method's plugins for one draw, or those of the sweep."""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Iterable, Sequence

from ml_collections import ConfigDict

from ppvae_jax.data.examples import Prompt
from ppvae_jax.experiment.draw import Draw
from ppvae_jax.generation.generating import generate
from ppvae_jax.plugins import loss
from ppvae_jax.plugins.gated import GatedTrainer
from ppvae_jax.plugins.plugin import Sampling, Trainer
from ppvae_jax.plugins.train import Task
from ppvae_jax.plugins.vae import VAETrainer
from ppvae_jax.runtime import files
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.store import Store
from ppvae_jax.training.plugins import fit_plugins, prior_of, settings_for


@dataclasses.dataclass(frozen=True)
class PluginTrial:
    """One method's plugins for all of a config's tasks.

    The method `sweep` is section 6.5: copies of one `ppvae` plugin that differ in beta or gamma.
    """

    draw: Draw
    method: str

    @property
    def stamp(self) -> str:
        sampling = (
            (self._settings.sampling, self._training[1].sampling) if self.method == "ours" else {}
        )
        return files.fingerprint(self._training_stamp, sampling)

    @property
    def contexts(self) -> dict[str, RunContext]:
        return dict.fromkeys(self._variants or self.draw.examples, self._context)

    @functools.cached_property
    def conditions(self) -> dict[str, Condition]:
        """Trained, resumed or just restored, on first use."""
        draw, name = self.draw, f"{self._trained_as} plugins"
        tasks = [
            Task({condition: draw.latents[condition] for condition in task.conditions}, task.gamma)
            for task in draw.config.tasks.values()
        ]
        prompts = list(itertools.starmap(Prompt, draw.examples.items()))
        how = *self._training, self._context, draw.seed, self._variants, name
        conditions = fit_plugins(draw.backbone, prompts, tasks, *how)
        if self.method == self._trained_as:
            return conditions
        return {n: c.with_sampling(**Sampling()._asdict()) for n, c in conditions.items()}

    def sentences(self, names: Sequence[str], count: int) -> Iterable[tuple[int, str]]:
        draw, conditions = self.draw, [self.conditions[name] for name in names]
        variety = draw.config.variety if self.method == "ours" else 1.0
        return generate(draw.backbone, conditions, count, draw.seed, variety)

    def keep_plugins(self, store: Store) -> None:
        """Saves into the model folder those that it lacks, or has with another stamp."""
        for name in self.draw.examples:
            if store.metadata("plugins", name).get("stamp") != self.stamp:
                self.conditions[name].save(store, name, self.stamp)

    @property
    def _trained_as(self) -> str:
        """The method whose plugins this one uses."""
        return self.method.removesuffix("-greedy")

    @property
    def _training(self) -> tuple[type[Trainer], ConfigDict]:
        config = self.draw.config
        if self._trained_as == "ours":
            return GatedTrainer, config.ours
        single = {"objective": "single"} if self.method == "ppvae-single" else {}
        return VAETrainer, ConfigDict({**config.plugin, **single})

    @property
    def _settings(self) -> ConfigDict:
        """Those of `_training`, with none left unset."""
        kind, asked = self._training
        manifest = self.draw.backbone.stored.manifest
        return settings_for(manifest, asked) if kind is GatedTrainer else asked

    @property
    def _variants(self) -> dict[str, tuple[str, str, float]]:
        return variants(self.draw.config) if self.method == "sweep" else {}

    @property
    def _context(self) -> RunContext:
        context = dataclasses.replace(self.draw.context, mesh=self.draw.backbone.mesh)
        return context.within(f"{self._trained_as}-{self._training_stamp}")

    @property
    def _training_stamp(self) -> str:
        """The settings of sampling can change without it. An objective of the user's cannot."""
        settings = {k: v for k, v in self._settings.items() if k != "sampling"}
        if ":" in settings.get("objective", ""):
            settings["objective"] = inspect.getsource(loss.objective(settings["objective"]))
        tasks = [(task.conditions, task.gamma) for task in self.draw.config.tasks.values()]
        return self.draw.stamp(tasks, settings, *self._variants.values())


@dataclasses.dataclass(frozen=True)
class PromptTrial:
    """The baseline of a prompted backbone: examples at random, with no plugin and no gate."""

    draw: Draw
    method: str = "prompt"

    @property
    def stamp(self) -> str:
        return self.draw.stamp(self._sampling)

    @property
    def contexts(self) -> dict[str, RunContext]:
        return dict.fromkeys(self.draw.examples, RunContext(self.draw.backbone.mesh))

    def sentences(self, names: Sequence[str], count: int) -> Iterable[tuple[int, str]]:
        draw = self.draw
        prior = prior_of(draw.backbone).with_sampling(**self._sampling._asdict())
        priors = [dataclasses.replace(prior, prompt=Prompt(n, draw.examples[n])) for n in names]
        return generate(draw.backbone, priors, count, draw.seed)

    @property
    def _sampling(self) -> Sampling:
        settings = settings_for(self.draw.backbone.stored.manifest, self.draw.config.ours)
        return Sampling.of(settings.sampling)._replace(scale=0.0, noise=1.0, drafts=1)


def variants(config: ConfigDict) -> dict[str, tuple[str, str, float]]:
    """The sweep's plugins, each by a name that suits a file: its condition, setting and value."""
    sweep = config.sweep
    pairs = [(setting, value) for setting in ("beta", "gamma") for value in sweep[setting]]
    return {f"{s}-{value}".replace(".", "_"): (sweep.condition, s, value) for s, value in pairs}
