"""The first stage: all that a run reads, opened and checked before anything is trained."""

import pathlib
from typing import NamedTuple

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


class Inputs(NamedTuple):
    config: ConfigDict
    corpus: Corpus | None  # Only if it is needed, or the config says where it is.
    restored: Store | None  # The model that `backbone.restore` names.
    examples: dict[int, Examples]  # By seed.
    fluency_model: pathlib.Path | None  # The folder of the GPT-2 that scores fluency.
    judge_source: Store | None  # Of trained judges: the restored model, or else a shipped one.
    judged_tasks: list[str]  # Those whose conditions a judge knows, or can learn.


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
    judges = restored
    if not (restored and restored.names("judges")) and config.data.name in shipped.models():
        judges = Store.open(config.data.name)
    judged_tasks = _judged_tasks(config, corpus, judges)
    return Inputs(config, corpus, restored, examples, fluency_model, judges, judged_tasks)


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


def _judged_tasks(config: ConfigDict, corpus: Corpus | None, judges: Store | None) -> list[str]:
    judged = []
    for name, spec in config.tasks.items():
        if spec.word_limits:  # Its words are counted.
            continue
        known = judges.metadata("judges", name).get("conditions", ()) if judges else ()
        if set(spec.conditions) <= set(corpus.labels if corpus else known):
            judged.append(name)
        else:
            console.note(f"No judge knows all the conditions of {name}, so its accuracy is blank.")
    return judged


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
