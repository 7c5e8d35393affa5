"""The judge stage: one judge for each task that is of a corpus's labels."""

import itertools

from ppvae_jax.data import shipped
from ppvae_jax.data.files import read_lines
from ppvae_jax.data.words import sentence_key
from ppvae_jax.evaluation.judge import Judge, held_out_keys, train_judge
from ppvae_jax.experiment.inputs import Inputs
from ppvae_jax.runtime import files
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.storage.store import Store


def judge_stage(inputs: Inputs, store: Store, context: RunContext) -> dict[str, Judge]:
    """Each judged task's judge, which is also saved in `store`.

    It is the restored model's if there is no corpus, or if training would give the same one.
    """
    corpus, restored, settings = inputs.corpus, inputs.judges, inputs.config.judge
    held_out = held_out_keys(corpus) if corpus and inputs.judged_tasks else set()
    # Examples that are held out anyway stay out of the stamp, so one judge serves any draw.
    also_unseen = _example_keys(inputs) - held_out

    for task in inputs.judged_tasks:
        offered = restored.metadata("judges", task).get("stamp", "") if restored else ""
        stamp = offered  # With no corpus, no other judge can be had.
        if corpus:
            stamp = files.fingerprint(corpus.fingerprint, settings, sorted(also_unseen))
        if store.metadata("judges", task).get("stamp") == stamp:
            continue
        if restored and offered == stamp:
            judge = Judge.load(restored, task)
        else:
            assert corpus
            place = context.within(f"judge-{stamp}")
            judge = train_judge(corpus, held_out | also_unseen, settings, place)
        judge.save(store, task, stamp)
    return {task: Judge.load(store, task) for task in inputs.judged_tasks}


def _example_keys(inputs: Inputs) -> set[str]:
    """What a judge must not train on: this run's examples, and the shipped ones for later runs."""
    paths = shipped.examples_folder(inputs.config.data.name).glob("*.txt")
    own = (sentences for examples in inputs.examples.values() for sentences in examples.values())
    return set(map(sentence_key, itertools.chain(*own, *map(read_lines, paths))))
