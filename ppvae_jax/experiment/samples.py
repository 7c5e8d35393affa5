"""The plugin and sample stages, for one method and one seed."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from ppvae_jax import model
from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.generation import generate
from ppvae_jax.plugins.module import Plugin
from ppvae_jax.plugins.train import Cohort, Task, train_plugins
from ppvae_jax.runtime import cluster, console, files
from ppvae_jax.runtime.loop import Site
from ppvae_jax.store import Store, file_name


@dataclasses.dataclass(frozen=True)
class Trial:
    """One method's plugins for all of a config's tasks, from one seed's examples."""

    config: ConfigDict
    method: str
    seed: int
    backbone: Backbone
    latents: Mapping[str, np.ndarray]  # The examples', by condition.
    examples_stamp: str
    site: Site

    @property
    def recipe(self) -> str:
        """The method whose plugins this one uses."""
        return self.method.removesuffix("-greedy")

    @property
    def settings(self) -> ConfigDict:
        """Those of training."""
        if self.recipe == "ours":
            return ConfigDict({k: v for k, v in self.config.ours.items() if k != "sampling"})
        if self.recipe == "ppvae-single":
            return ConfigDict({**self.config.plugin, "objective": "single"})
        return self.config.plugin

    @property
    def sampling(self) -> dict[str, Any]:
        return self.config.ours.sampling.to_dict() if self.method == "ours" else {}

    @property
    def training_stamp(self) -> str:
        tasks = [(task.conditions, task.gamma) for task in self.config.tasks.values()]
        backbone = self.backbone.fingerprint, self.config.precision
        return files.fingerprint(backbone, self.examples_stamp, tasks, self.settings, self.seed)

    @property
    def stamp(self) -> str:
        return files.fingerprint(self.training_stamp, self.sampling)

    @functools.cached_property
    def plugins(self) -> dict[str, Plugin]:
        """Trained, resumed or just restored, on first use."""
        tasks = [
            Task({name: self.latents[name] for name in task.conditions}, task.gamma)
            for task in self.config.tasks.values()
        ]
        pool_PxG = self.backbone.summary.pool_PxZ if self.recipe == "ours" else None
        cohort = Cohort.of(tasks, self.settings.beta, self.seed, pool_PxG)
        site = self.site.within(f"{self.recipe}-{self.training_stamp}")
        plugins = train_plugins(cohort, self.settings, site, f"{self.recipe} plugins")
        if not self.sampling:
            return plugins
        return {n: p.calibrated(self.latents[n], **self.sampling) for n, p in plugins.items()}

    def keep_plugins(self, store: Store) -> None:
        for name in self.latents:
            if store.metadata("plugins", name).get("stamp") != self.stamp:
                model.save_plugin(store, name, self.plugins[name], self.stamp)

    def write_samples(self, root: epath.Path) -> dict[str, epath.Path]:
        """Returns each condition's file. Those of later seeds go into folders of their own."""
        folder, count = root / self.method, self.config.samples
        if self.seed != self.config.seed:
            folder /= f"seed-{self.seed}"
        paths = {name: folder / f"{file_name(name)}.txt" for name in self.latents}
        marker, stamp = folder / ".stamp", files.fingerprint(self.stamp, count)
        if all(p.exists() for p in (marker, *paths.values())) and marker.read_text() == stamp:
            return paths

        plugins = self.plugins
        cluster.on_leader(lambda: marker.unlink(missing_ok=True))
        with console.progress(f"{self.method} samples", count * len(paths)) as show:
            for i, (name, path) in enumerate(paths.items()):
                text = ""
                sentences = generate(self.backbone, plugins[name], count, self.seed)
                for done, sentence in enumerate(sentences, i * count + 1):
                    text += sentence + "\n"
                    show(done, name)
                cluster.on_leader(functools.partial(files.write_text, path, text))
        cluster.on_leader(lambda: files.write_text(marker, stamp))
        return paths
