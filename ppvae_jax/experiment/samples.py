"""The sample stage: each method's sentences for each draw, in files."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from etils import epath

from ppvae_jax.config import SEMI_SUPERVISED
from ppvae_jax.data.examples import Examples, labelled
from ppvae_jax.data.words import Words, sentence_of
from ppvae_jax.experiment.baselines import FineTuningTrial, SemiSupervisedTrial
from ppvae_jax.experiment.draw import Draw
from ppvae_jax.experiment.inputs import Inputs
from ppvae_jax.experiment.plugins import PluginTrial, PromptTrial
from ppvae_jax.runtime import atomic, cluster, console, curves, files
from ppvae_jax.storage.store import file_name

# One method on one draw. Its `stamp` is of all that its sentences depend on, and its `contexts` say
# where each condition's model trains. `sentences(names, count)` trains what is missing, and gives
# `count` of each condition, each after its condition's place among the names.
Trial = PluginTrial | PromptTrial | SemiSupervisedTrial | FineTuningTrial
_TOGETHER = 64  # Conditions, whose sentences are in memory at once.


@dataclasses.dataclass(frozen=True)
class Samples:
    """What a trial left for one condition."""

    name: str
    path: epath.Path
    training: epath.Path | None  # The folder of its model's curves.

    def read(self) -> list[str]:
        return list(map(Words, self.path.read_text().splitlines()))

    def kl(self) -> float | None:
        """Its model's KL at the end of training, in nats. None if the curves were deleted."""
        last = [points[-1] for points in curves.read_all(self.training)]
        found = [p[key] for p in last for key in (f"kl/{self.name}", "kl") if key in p]
        return found[0] if found else None


AllSamples = Mapping[str, Sequence[Mapping[str, Samples]]]  # By method, seed and condition.


def trial_of(draw: Draw, method: str) -> Trial:
    if method in SEMI_SUPERVISED:
        return SemiSupervisedTrial(draw, method)
    if method == "prompt":
        return PromptTrial(draw)
    return FineTuningTrial(draw) if method == "fine-tune" else PluginTrial(draw, method)


def write_samples(trial: Trial, root: epath.Path) -> dict[str, Samples]:
    """Writes each condition's sentences to `root/METHOD/`, unless they are there and current.

    Those of later seeds go into folders of their own within it.
    """
    config, seed = trial.draw.config, trial.draw.seed
    folder, count = root / trial.method, config.samples
    if seed != config.seed:
        folder /= f"seed-{seed}"
    samples = {
        name: Samples(name, folder / f"{file_name(name)}.txt", context.folder)
        for name, context in trial.contexts.items()
    }
    varied = [config.variety] if trial.method == "ours" else []
    marker, stamp = folder / ".stamp", files.fingerprint(trial.stamp, count, *varied)
    paths = [each.path for each in samples.values()]
    if all(path.exists() for path in (marker, *paths)) and marker.read_text() == stamp:
        return samples

    cluster.on_leader(lambda: marker.unlink(missing_ok=True))
    for start in range(0, len(samples), _TOGETHER):
        names = list(samples)[start : start + _TOGETHER]
        sentences, lines = trial.sentences(names, count), [list[str]() for _ in names]
        with console.progress(f"{trial.method} samples", count * len(names)) as show:
            for done, (k, sentence) in enumerate(sentences, 1):
                lines[k].append(trial.draw.backbone.summary.words_of(sentence) + "\n")
                show(done, "")
        for name, own in zip(names, lines, strict=True):
            cluster.on_leader(functools.partial(atomic.write, samples[name].path, "".join(own)))
    cluster.on_leader(lambda: atomic.write(marker, stamp))
    return samples


def write_real(inputs: Inputs, root: epath.Path) -> Examples:
    """As many test sentences, if there is a corpus. They go to `root/real/`, for a reading."""
    config, corpus = inputs.config, inputs.corpus
    found = labelled(corpus, config.tasks, config.samples) if corpus else {}
    real = {name: texts for name, texts in found.items() if texts}
    for name, texts in real.items():
        lines = "".join(f"{sentence_of(text)}\n" for text in texts)
        cluster.on_leader(functools.partial(_update, root / f"real/{file_name(name)}.txt", lines))
    return real


def _update(path: epath.Path, text: str) -> None:
    if not path.exists() or path.read_bytes() != text.encode():
        atomic.write(path, text)
