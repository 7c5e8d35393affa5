"""What each method trains, and how it then writes its sentences.

A draw is one seed's examples, and a trial is one method on one draw. Stamps name the folders of
checkpoints, so a change to what goes into one makes every earlier run start anew.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from ppvae_jax.backbone.protocols import Backbone, Batch
from ppvae_jax.backbone.scratch.kind import Autoencoder, training_rows
from ppvae_jax.baselines import train
from ppvae_jax.baselines.fine_tune import fine_tuning_job
from ppvae_jax.config import PLUGIN_METHODS, SEMI_SUPERVISED
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.examples import Examples, Prompt
from ppvae_jax.data.words import Words
from ppvae_jax.generation.generating import generate
from ppvae_jax.plugins import loss
from ppvae_jax.plugins.gated import GatedTrainer
from ppvae_jax.plugins.plugin import Sampling
from ppvae_jax.plugins.train import Cohort, Task, Trainer, train_cohort
from ppvae_jax.plugins.vae import VAETrainer
from ppvae_jax.runtime import atomic, cluster, console, curves, files, loop
from ppvae_jax.runtime.job import Job
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.runtime.mesh import to_host
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.store import Store, file_name
from ppvae_jax.training.plugins import bare_prompt, conditions_of, settings_for

Sentences = Iterator[tuple[str, list[str]]]  # Each condition's name, and `config.samples` texts.
_TOGETHER = 64  # Conditions, whose sentences are in memory at once.


@dataclasses.dataclass(frozen=True)
class Draw:
    """What every method is given for one seed."""

    config: ConfigDict
    seed: int
    examples: Examples
    backbone: Backbone
    context: RunContext  # Where a copy of the backbone trains. Plugins use the backbone's mesh.
    corpus: Corpus | None  # Only the baselines need it.
    folder: epath.Path  # For the samples.

    @functools.cached_property
    def latents(self) -> dict[str, np.ndarray]:
        return {name: self.backbone.encode(each) for name, each in self.examples.items()}

    def stamp(self, *settings: Any) -> str:
        """The stamp of what is trained from this draw with these settings."""
        stored = self.backbone.stored
        backbone = stored.fingerprint, self.config.precision
        examples = files.fingerprint(self.examples)
        return files.fingerprint(backbone, examples, *settings, *stored.decoder_hashes, self.seed)


@dataclasses.dataclass(frozen=True)
class Trial:
    """Making one trains nothing. `sentences` and `plugins` train or restore what they need."""

    draw: Draw
    method: str
    stamp: str  # Of all that its sentences depend on.
    contexts: Mapping[str, RunContext]  # Where each condition's model trains.
    sentences: Callable[[], Sentences]
    plugins: Callable[[], Mapping[str, Condition]] | None = None  # A baseline has none.

    def save_plugins(self, store: Store) -> None:
        """Those that the model folder lacks, or has with another stamp."""
        stamps = {name: store.metadata("plugins", name).get("stamp") for name in self.contexts}
        stale = [name for name in stamps if stamps[name] != self.stamp]
        if self.plugins and stale:
            plugins = self.plugins()
            for name in stale:
                plugins[name].save(store, name, self.stamp)

    def save_samples(self) -> None:
        """Writes each condition's file, unless all are there and current."""
        config, marker = self.draw.config, self._folder / ".stamp"
        varied = [config.variety] if self.method == "ours" else []
        stamp = files.fingerprint(self.stamp, config.samples, *varied)
        whole = marker.exists() and all(self._path(name).exists() for name in self.contexts)
        if whole and marker.read_text() == stamp:
            return
        cluster.on_leader(lambda: marker.unlink(missing_ok=True))
        for name, texts in self.sentences():
            lines = "".join(f"{self.draw.backbone.summary.words_of(text)}\n" for text in texts)
            cluster.on_leader(atomic.write, self._path(name), lines)
        cluster.on_leader(atomic.write, marker, stamp)

    def samples(self, name: str) -> list[str]:
        """A condition's saved sentences."""
        return list(map(Words, self._path(name).read_text().splitlines()))

    def kl(self, name: str) -> float | None:
        """Of a condition's model at the end of training. None if the curves were deleted."""
        last = [points[-1] for points in curves.read_all(self.contexts[name].folder)]
        return next((p[key] for p in last for key in (f"kl/{name}", "kl") if key in p), None)

    @property
    def _folder(self) -> epath.Path:
        folder, seed = self.draw.folder / self.method, self.draw.seed
        return folder if seed == self.draw.config.seed else folder / f"seed-{seed}"

    def _path(self, name: str) -> epath.Path:
        return self._folder / f"{file_name(name)}.txt"


Trials = Mapping[str, Sequence[Trial]]  # By method, and then by seed.


def trial_of(draw: Draw, method: str) -> Trial:
    if method in (*PLUGIN_METHODS, "sweep"):
        return _plugins(draw, method)
    if method in SEMI_SUPERVISED:
        return _semi_supervised(draw, method)
    return _fine_tuning(draw) if method == "fine-tune" else _prompting(draw)


def variants(config: ConfigDict) -> dict[str, tuple[str, str, float]]:
    """The sweep's plugins, each by a name that suits a file: its condition, setting and value."""
    sweep = config.sweep
    pairs = [(setting, value) for setting in ("beta", "gamma") for value in sweep[setting]]
    return {f"{s}-{value}".replace(".", "_"): (sweep.condition, s, value) for s, value in pairs}


def _plugins(draw: Draw, method: str) -> Trial:
    """A plugin for each condition of each task.

    The method `sweep` is section 6.5: copies of one `ppvae` plugin that differ in beta or gamma.
    """
    config, backbone = draw.config, draw.backbone
    trained_as = method.removesuffix("-greedy")
    copies = variants(config) if method == "sweep" else {}
    kind: type[Trainer]
    if trained_as == "ours":
        kind, settings = GatedTrainer, settings_for(backbone.stored.manifest, config.ours)
    else:
        single = {"objective": "single"} if method == "ppvae-single" else {}
        kind, settings = VAETrainer, ConfigDict({**config.plugin, **single})

    # The settings of sampling can change with no new training. An objective of the user's cannot.
    training = {key: value for key, value in settings.items() if key != "sampling"}
    if ":" in training.get("objective", ""):
        training["objective"] = inspect.getsource(loss.objective(training["objective"]))
    grouping = [(task.conditions, task.gamma) for task in config.tasks.values()]
    stamp = draw.stamp(grouping, training, *copies.values())
    context = dataclasses.replace(draw.context, mesh=backbone.mesh).within(f"{trained_as}-{stamp}")

    def plugins() -> dict[str, Condition]:
        tasks = [Task({n: draw.latents[n] for n in names}, gamma) for names, gamma in grouping]
        cohort = Cohort.of(tasks, settings.beta, draw.seed, backbone.summary.pool_PxZ)
        cohort = cohort.variants(copies) if copies else cohort
        trained = train_cohort(kind, cohort, settings, context, f"{trained_as} plugins")
        if copies:
            return {name: Condition(plugin) for name, plugin in trained.items()}
        prompts = {name: Prompt(name, texts) for name, texts in draw.examples.items()}
        found = conditions_of(backbone, trained, tasks, prompts, draw.examples, config.ours)
        if method == "ours-greedy":
            return {n: c.with_sampling(**Sampling()._asdict()) for n, c in found.items()}
        return found

    def sentences() -> Sentences:
        return _generated(draw, method, plugins())

    sampling = (settings.sampling, config.ours.sampling) if method == "ours" else {}
    contexts = dict.fromkeys(copies or draw.examples, context)
    return Trial(draw, method, files.fingerprint(stamp, sampling), contexts, sentences, plugins)


def _prompting(draw: Draw) -> Trial:
    priors = {
        name: bare_prompt(draw.backbone, Prompt(name, texts), draw.config.ours)
        for name, texts in draw.examples.items()
    }
    sampling = next(iter(priors.values())).plugin.sampling
    contexts = dict.fromkeys(priors, RunContext(draw.backbone.mesh))
    sentences = functools.partial(_generated, draw, "prompt", priors)
    return Trial(draw, "prompt", draw.stamp(sampling), contexts, sentences)


def _generated(draw: Draw, method: str, conditions: Mapping[str, Condition]) -> Sentences:
    count = draw.config.samples
    variety = draw.config.variety if method == "ours" else 1.0
    for start in range(0, len(conditions), _TOGETHER):
        names = list(conditions)[start : start + _TOGETHER]
        texts = generate(draw.backbone, [conditions[n] for n in names], count, draw.seed, variety)
        sentences: Examples = {name: [] for name in names}
        with console.progress(f"{method} samples", count * len(names)) as show:
            for done, (k, text) in enumerate(texts, 1):
                sentences[names[k]].append(text)
                show(done, "")
        yield from sentences.items()


def _semi_supervised(draw: Draw, method: str) -> Trial:
    """S-VAE or CTRL-GEN: one model for each task."""
    config, corpus, backbone = draw.config, draw.corpus, draw.backbone.decoder
    assert corpus and isinstance(backbone, Autoencoder)  # `gather` has seen to both.
    samples = draw.backbone.stored.manifest["recipe"]["backbone"]["loss"]["softmax_samples"]
    settings = ConfigDict({**config[method.replace("-", "_")], "softmax_samples": samples})
    stamps = {
        task: draw.stamp(corpus.fingerprint, spec.conditions, settings)
        for task, spec in config.tasks.items()
    }
    contexts = {
        name: draw.context.within(f"{method}-{file_name(task)}-{stamp}")
        for task, stamp in stamps.items()
        for name in config.tasks[task].conditions
    }

    def sentences() -> Sentences:
        rows = training_rows(corpus, backbone.tokenizer, backbone.max_tokens, config.data.cache)
        for task, spec in config.tasks.items():
            examples = {name: draw.examples[name] for name in spec.conditions}
            job = train.conditional_job(method, backbone, rows, examples, settings, draw.seed)
            params = _trained(job, f"{method} {task}", contexts[spec.conditions[0]])
            tuned = dataclasses.replace(backbone, params={"params": params["params"]["vae"]})
            z_NxC = _prior(draw, settings.latent_size)
            for name, c_K in zip(examples, np.eye(len(examples)), strict=True):
                yield name, _decoded(method, tuned, train.joined(backbone, params, z_NxC, c_K))

    return Trial(draw, method, files.fingerprint(list(stamps.values())), contexts, sentences)


def _fine_tuning(draw: Draw) -> Trial:
    """One copy of the backbone for each condition."""
    own, backbone = draw.config.fine_tune, draw.backbone.decoder
    assert isinstance(backbone, Autoencoder)
    settings = ConfigDict({k: v for k, v in own.items() if k != "scale"})  # Only sampling needs it.
    settings.loss = draw.backbone.stored.manifest["recipe"]["backbone"]["loss"]
    stamp = draw.stamp(settings)
    contexts = {n: draw.context.within(f"fine-tune-{file_name(n)}-{stamp}") for n in draw.examples}

    def sentences() -> Sentences:
        for name, examples in draw.examples.items():
            job = fine_tuning_job(backbone, examples, settings, draw.seed)
            params = _trained(job, f"fine-tune {name}", contexts[name])
            tuned = dataclasses.replace(backbone, params=params)
            yield name, _decoded("fine-tune", tuned, own.scale * _prior(draw, tuned.latent_size))

    return Trial(draw, "fine-tune", draw.stamp(own), contexts, sentences)


def _trained(job: Job, name: str, context: RunContext) -> Any:
    """The parameters that a baseline's job ends with."""
    return to_host(loop.train(dataclasses.replace(job, name=name), context).params)


def _prior(draw: Draw, size: int) -> np.ndarray:
    return np.random.default_rng(draw.seed).standard_normal((draw.config.samples, size), np.float32)


def _decoded(method: str, tuned: Autoencoder, z_NxZ: np.ndarray) -> list[str]:
    """Greedily, as section 5.5 does for every method."""
    with console.progress(f"{method} samples", len(z_NxZ)) as show:
        sentences = tuned.decode(Batch.of(z_NxZ))
        show(len(sentences), "")
    return sentences
