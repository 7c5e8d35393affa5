"""The first stage: all that a run reads, opened and checked before anything is trained."""

import dataclasses
import functools
import pathlib
from collections.abc import Sequence

from ml_collections import ConfigDict

from ppvae_jax.backbone.kinds import BASELINES
from ppvae_jax.config import PLUGIN_METHODS, SEMI_SUPERVISED, task
from ppvae_jax.data import shipped
from ppvae_jax.data.corpus import Corpus, open_corpus
from ppvae_jax.data.examples import Examples, load_examples
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import fluency
from ppvae_jax.runtime import console
from ppvae_jax.storage.store import Store
from ppvae_jax.tables.corpus import OwnCorpus
from ppvae_jax.tables.read import read_table
from ppvae_jax.training.backbones import kind_of
from ppvae_jax.validation import validate


@dataclasses.dataclass(frozen=True)
class Inputs:
    config: ConfigDict
    corpus: Corpus | None  # Only if it is needed, or the config says where it is.
    restored: Store | None  # The model that `backbone.restore` names.
    examples: dict[int, Examples]  # By seed.
    fluency_model: pathlib.Path | None  # The folder of the GPT-2 that scores fluency.

    @property
    def judges(self) -> Store | None:
        """Where trained judges may be: the restored model, or else the corpus's shipped one."""
        name, restored = self.config.data.name, self.restored
        if not (restored and restored.names("judges")) and name in shipped.models():
            return Store.open(name)
        return restored

    @functools.cached_property
    def judged_tasks(self) -> list[str]:
        """Those that are not of lengths, and whose conditions a judge knows or can learn."""

        def known(task: str) -> Sequence[str]:
            if self.corpus:
                return self.corpus.labels
            return self.judges.metadata("judges", task).get("conditions", ()) if self.judges else ()

        tasks = ((name, t) for name, t in self.config.tasks.items() if not t.word_limits)
        return [name for name, t in tasks if set(t.conditions) <= set(known(name))]


def gather(config: ConfigDict, with_examples: bool = True) -> Inputs:
    """Opens what a valid config names. With no tasks, a table's labels become the one task."""
    name = config.backbone.restore
    restored = Store.open(name, **config.english) if name else None
    _check_methods(config, restored)
    corpus = _corpus(config)
    if corpus and not config.tasks:
        config = ConfigDict({**config, "tasks": {"label": task(corpus.labels, gamma=0.1)}})
        validate(config)
    seeds = range(config.seed, config.seed + config.repeats) if with_examples else ()
    examples = {seed: load_examples(config, corpus, seed) for seed in seeds}
    fluency_model = fluency.find(config.fluency.model) if config.fluency.model else None
    inputs = Inputs(config, corpus, restored, examples, fluency_model)
    for name, each in config.tasks.items():
        if not (each.word_limits or name in inputs.judged_tasks):
            console.note(f"No judge knows all the conditions of {name}, so its accuracy is blank.")
    return inputs


def _corpus(config: ConfigDict) -> Corpus | None:
    """None if nothing needs it and no folder is named, so that such a run downloads nothing."""
    data = config.data
    if data.name == "custom":
        table = read_table(data.file, data.text_column, data.label_column)
        console.note(str(table))
        return OwnCorpus.of_table(table, data.max_words)
    trains_on_it = not config.backbone.restore or set(config.methods) & set(SEMI_SUPERVISED)
    if data.dir or trains_on_it or data.examples in ("paper", "drawn"):
        return open_corpus(data.name, data.dir, pathlib.Path(data.cache), data.max_words)
    return None


def _check_methods(config: ConfigDict, restored: Store | None) -> None:
    kind = restored.manifest["kind"] if restored else kind_of(config.backbone)
    others = set(config.methods) - {*PLUGIN_METHODS, *BASELINES.get(kind, ())}
    if "prompt" in others:
        raise UserError('config.methods has prompt, which needs backbone.restore = "english".')
    if others:
        raise UserError(
            f"config.methods has {min(others)}, which trains the backbone's encoder. "
            "That of a language-model backbone is frozen: use plugins with it."
        )
