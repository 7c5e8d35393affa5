"""The stages in order: inputs, backbone, plugins and baselines, samples, judges, scores, report."""

import itertools
import json
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from ppvae_jax.config import PLUGIN_METHODS
from ppvae_jax.data.examples import Examples, labelled
from ppvae_jax.data.words import sentence_of
from ppvae_jax.evaluation import metrics
from ppvae_jax.experiment.inputs import Inputs, gather
from ppvae_jax.experiment.report import page, tables
from ppvae_jax.experiment.scores import Scorer, judge_stage, score_stage
from ppvae_jax.experiment.trials import Draw, trial_of, variants
from ppvae_jax.runtime import atomic, cluster, console, files
from ppvae_jax.runtime.environment import environment
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.runtime.mesh import make_mesh, products_in, training_mesh
from ppvae_jax.storage import lock
from ppvae_jax.storage.store import Store, file_name
from ppvae_jax.training.backbones import create_backbone, recipe_of
from ppvae_jax.training.plugins import settings_for
from ppvae_jax.validation import validate


def run(config: ConfigDict, workdir: epath.PathLike) -> dict[str, Any]:
    """Does whatever `workdir` still lacks of `config`, prints the results and returns them."""
    validate(config)
    workdir = files.for_arrays(workdir)
    context = RunContext(
        training_mesh(config.mesh.fsdp), workdir / "training", config.checkpoint_seconds
    )
    inputs = gather(config)
    config = inputs.config  # With a table's labels as its task.
    methods = (*config.methods, "sweep") if variants(config) else config.methods
    # The method whose plugins go into the model folder, and whose samples are printed and mapped.
    kept = next((m for m in PLUGIN_METHODS if m in methods), methods[0])

    with lock.locked(workdir), products_in(config.precision):
        store = backbone_stage(inputs, workdir / "model", context)
        # Pretraining leaves a CPU whole. Plugins and decoding are faster with a device a core.
        backbone = store.load_backbone(make_mesh(config.mesh.fsdp), config.precision)
        draws = [
            Draw(config, seed, examples, backbone, context, inputs.corpus, workdir / "samples")
            for seed, examples in inputs.examples.items()
        ]
        trials = {method: [trial_of(draw, method) for draw in draws] for method in methods}
        trials[kept][0].save_plugins(store)
        for trial in itertools.chain(*trials.values()):
            trial.save_samples()
        real = _real_samples(inputs, workdir / "samples/real")

        judges = judge_stage(inputs, store, context)
        scorer = Scorer(inputs, judges, backbone.summary)
        scores = score_stage(scorer, trials, real, workdir / "results.json")
        ours = settings_for(store.manifest, config.ours)
        results = {
            **scores,
            "negatives_effect": metrics.paired_test(scores["rows"], "ppvae", "ppvae-single"),
            "seeds": list(inputs.examples),
            "judge_accuracy": {task: judge.accuracy for task, judge in judges.items()},
            "backbone": store.manifest["recipe"],
            "config": json.loads(config.to_json()) | {"ours": ours.to_dict()},
            "environment": environment(),
        }
        cluster.on_leader(atomic.write_json, workdir / "results.json", results)
        shown = page.exhibits(trials, scorer, kept)
        cluster.on_leader(page.write, workdir, results, shown)

    if cluster.is_leader():
        tables.print_report(results, kept, shown.passages[kept])
    console.note(f"The model, samples, figures, results.json and report.html are in {workdir}.")
    return results


def backbone_stage(inputs: Inputs, path: epath.Path, context: RunContext) -> Store:
    """The model folder at `path`, with the config's backbone restored or pretrained into it."""
    earlier = Store.open(path) if Store.exists(path) else None
    if inputs.restored:
        if earlier and earlier.manifest == inputs.restored.manifest:
            return earlier
        stored = inputs.restored.read_backbone()
    else:
        assert inputs.corpus
        stamp = recipe_of(inputs.corpus, inputs.config)["stamp"]
        current = earlier and earlier.manifest["recipe"].get("stamp") == stamp
        phrased = bool(inputs.config.ours.sampling.phrase_bonus)
        if earlier and current and ("phrases" in earlier.manifest or not phrased):
            return earlier
        stored = create_backbone(inputs.corpus, inputs.config, context.within(f"backbone-{stamp}"))
    cluster.on_leader(_set_aside, path)
    return Store.create(path, stored)


def _set_aside(path: epath.Path) -> None:
    """A model with another backbone may have taken hours, and may hold the user's plugins."""
    if not path.exists() or Store.is_unfinished(path):
        return
    place = files.place_aside(path)
    path.rename(place)
    console.note(f"{path} is not of this backbone. It is kept as {place}.")


def _real_samples(inputs: Inputs, folder: epath.Path) -> Examples:
    """As many test sentences, if there is a corpus. They also go to `folder`, for a reading."""
    config, corpus = inputs.config, inputs.corpus
    found = labelled(corpus, config.tasks, config.samples) if corpus else {}
    real = {name: texts for name, texts in found.items() if texts}
    for name, texts in real.items():
        lines = "".join(f"{sentence_of(text)}\n" for text in texts)
        cluster.on_leader(_update, folder / f"{file_name(name)}.txt", lines)
    return real


def _update(path: epath.Path, text: str) -> None:
    if not path.exists() or path.read_bytes() != text.encode():
        atomic.write(path, text)
