"""The baselines' stage: a model for each task, or for each condition, from one draw."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

from ml_collections import ConfigDict

from ppvae_jax.backbone.scratch.kind import Autoencoder, training_rows
from ppvae_jax.baselines.fine_tune import fine_tune, fine_tuning_job
from ppvae_jax.baselines.train import conditional_job, train_conditional
from ppvae_jax.baselines.writer import Writer
from ppvae_jax.experiment.draw import Draw
from ppvae_jax.runtime import files
from ppvae_jax.runtime.job import Job
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.storage.store import file_name


@dataclasses.dataclass(frozen=True)
class SemiSupervisedTrial:
    """S-VAE or CTRL-GEN: one model for each task."""

    draw: Draw
    method: str

    @property
    def stamp(self) -> str:
        return files.fingerprint([self._stamp(task) for task in self.draw.config.tasks])

    @property
    def contexts(self) -> dict[str, RunContext]:
        tasks = self.draw.config.tasks
        return {name: self._context(task) for task in tasks for name in tasks[task].conditions}

    def sentences(self, names: Sequence[str], count: int) -> Iterable[tuple[int, str]]:
        return _in_turn([self._writers[name] for name in names], count, self.draw.seed)

    def job(self, task: str) -> Job:
        draw, backbone, cache = self.draw, _autoencoder(self.draw), self.draw.config.data.cache
        assert draw.corpus
        rows = training_rows(draw.corpus, backbone.tokenizer, backbone.max_tokens, cache)
        examples = {name: draw.examples[name] for name in draw.config.tasks[task].conditions}
        job = conditional_job(self.method, backbone, rows, examples, self._settings, draw.seed)
        return dataclasses.replace(job, name=f"{self.method} {task}")

    @functools.cached_property
    def _writers(self) -> dict[str, Writer]:
        writers: dict[str, Writer] = {}
        backbone, size = _autoencoder(self.draw), self._settings.latent_size
        for task, spec in self.draw.config.tasks.items():
            job, context = self.job(task), self._context(task)
            writers |= train_conditional(job, backbone, spec.conditions, size, context)
        return writers

    @property
    def _settings(self) -> ConfigDict:
        own = self.draw.config[self.method.replace("-", "_")]
        samples = _loss_settings(self.draw)["softmax_samples"]
        return ConfigDict({**own, "softmax_samples": samples})

    def _context(self, task: str) -> RunContext:
        return self.draw.context.within(f"{self.method}-{file_name(task)}-{self._stamp(task)}")

    def _stamp(self, task: str) -> str:
        assert self.draw.corpus
        conditions = self.draw.config.tasks[task].conditions
        return self.draw.stamp(self.draw.corpus.fingerprint, conditions, self._settings)


@dataclasses.dataclass(frozen=True)
class FineTuningTrial:
    """One copy of the backbone for each condition."""

    draw: Draw
    method: str = "fine-tune"

    @property
    def stamp(self) -> str:
        return self.draw.stamp(self.draw.config.fine_tune)

    @property
    def contexts(self) -> dict[str, RunContext]:
        stamp, context = self.draw.stamp(self._settings), self.draw.context
        return {
            n: context.within(f"{self.method}-{file_name(n)}-{stamp}") for n in self.draw.examples
        }

    def sentences(self, names: Sequence[str], count: int) -> Iterable[tuple[int, str]]:
        backbone, scale = _autoencoder(self.draw), self.draw.config.fine_tune.scale
        writers = [fine_tune(self.job(n), backbone, scale, self.contexts[n]) for n in names]
        return _in_turn(writers, count, self.draw.seed)

    def job(self, name: str) -> Job:
        draw = self.draw
        job = fine_tuning_job(_autoencoder(draw), draw.examples[name], self._settings, draw.seed)
        return dataclasses.replace(job, name=f"{self.method} {name}")

    @property
    def _settings(self) -> ConfigDict:
        """The settings that training depends on. `scale` can change without it."""
        own = {k: v for k, v in self.draw.config.fine_tune.items() if k != "scale"}
        return ConfigDict({**own, "loss": _loss_settings(self.draw)})


def _in_turn(writers: Sequence[Writer], count: int, seed: int) -> Iterable[tuple[int, str]]:
    return ((k, text) for k, each in enumerate(writers) for text in each.sentences(count, seed))


def _autoencoder(draw: Draw) -> Autoencoder:
    assert isinstance(draw.backbone.decoder, Autoencoder)  # `gather` refuses any other kind.
    return draw.backbone.decoder


def _loss_settings(draw: Draw) -> dict[str, float]:
    return draw.backbone.stored.manifest["recipe"]["backbone"]["loss"]
