"""The stages in order: inputs, backbone, plugins and baselines, samples, judges, scores, report."""

import json
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from ppvae_jax.config import PLUGIN_METHODS
from ppvae_jax.evaluation import metrics
from ppvae_jax.experiment.backbone import backbone_stage
from ppvae_jax.experiment.draw import Draw
from ppvae_jax.experiment.exhibits import exhibits
from ppvae_jax.experiment.inputs import gather
from ppvae_jax.experiment.judges import judge_stage
from ppvae_jax.experiment.plugins import PluginTrial, variants
from ppvae_jax.experiment.report import page, tables
from ppvae_jax.experiment.samples import trial_of, write_real, write_samples
from ppvae_jax.experiment.scores import Scorer, score_stage
from ppvae_jax.runtime import atomic, cluster, console, files
from ppvae_jax.runtime.environment import environment
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.runtime.mesh import make_mesh, products_in, training_mesh
from ppvae_jax.storage import lock
from ppvae_jax.training.plugins import settings_for
from ppvae_jax.validation import validate


def run(config: ConfigDict, workdir: epath.PathLike) -> dict[str, Any]:
    """Does whatever `workdir` still lacks of `config`, prints the results and returns them."""
    validate(config)
    workdir = files.absolute(workdir)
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
        recipe = store.manifest["recipe"]
        draws = [
            Draw(config, seed, examples, backbone, context, inputs.corpus)
            for seed, examples in inputs.examples.items()
        ]
        if kept in PLUGIN_METHODS:
            PluginTrial(draws[0], kept).keep_plugins(store)
        samples = {
            method: [write_samples(trial_of(draw, method), workdir / "samples") for draw in draws]
            for method in methods
        }
        judges = judge_stage(inputs, store, context)
        scorer = Scorer(inputs, judges, backbone.summary)
        real = write_real(inputs, workdir / "samples")
        scores = score_stage(scorer, samples, real, workdir / "results.json")
        ours = settings_for(store.manifest, config.ours)
        results = {
            **scores,
            "negatives_effect": metrics.paired_test(scores["rows"], "ppvae", "ppvae-single"),
            "seeds": list(inputs.examples),
            "judge_accuracy": {task: judge.accuracy for task, judge in judges.items()},
            "backbone": recipe,
            "config": json.loads(config.to_json()) | {"ours": ours.to_dict()},
            "environment": environment(),
        }
        cluster.on_leader(lambda: atomic.write_json(workdir / "results.json", results))
        shown = exhibits(draws[0], samples, scorer, kept, recipe.get("stamp", ""))
        cluster.on_leader(lambda: page.write(workdir, results, shown))

    if cluster.is_leader():
        tables.print_report(results, kept, shown.passages[kept])
    console.note(f"The model, samples, figures, results.json and report.html are in {workdir}.")
    return results
