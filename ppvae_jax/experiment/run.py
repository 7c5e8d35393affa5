"""The stages in order: inputs, backbone, plugins, samples, judges, scores, report."""

import collections
import dataclasses
import json
from typing import Any

from etils import epath
from ml_collections import ConfigDict

from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.evaluation import report
from ppvae_jax.experiment.backbone import backbone_stage
from ppvae_jax.experiment.inputs import Inputs, gather
from ppvae_jax.experiment.judges import judge_stage
from ppvae_jax.experiment.samples import Trial
from ppvae_jax.experiment.scores import SampleFiles, Scorer, read, score_stage
from ppvae_jax.runtime import cluster, console, files, lock
from ppvae_jax.runtime.loop import Site
from ppvae_jax.runtime.mesh import make_mesh, training_mesh
from ppvae_jax.store import Store
from ppvae_jax.validation import validate

_PRINTED, _IN_REPORT = 5, 10  # Samples a condition.


def run(config: ConfigDict, workdir: epath.PathLike) -> dict[str, Any]:
    """Does whatever `workdir` still lacks of `config`, prints the results and returns them."""
    validate(config)
    workdir = files.absolute(workdir)
    site = Site(training_mesh(config.mesh.fsdp), workdir / "training", config.checkpoint_seconds)
    wide = dataclasses.replace(site, mesh=make_mesh(config.mesh.fsdp))
    inputs = gather(config)
    kept = "ours" if "ours" in config.methods else config.methods[0]

    with lock.locked(workdir):
        backbone, store = backbone_stage(inputs, workdir / "model", site)
        backbone = dataclasses.replace(backbone, mesh=wide.mesh)
        samples = _sample_all(inputs, backbone, store, kept, workdir / "samples", wide)
        judges = judge_stage(inputs, store, site)
        scorer = Scorer(inputs, judges, backbone.summary)
        results = {
            "rows": score_stage(scorer, samples, workdir / "results.json"),
            "seeds": list(inputs.examples),
            "judge_accuracy": {task: judge.accuracy for task, judge in judges.items()},
            "backbone": store.manifest["recipe"],
            "config": json.loads(config.to_json()),
        }
        page = report.html(
            results, {method: _first(samples, method, _IN_REPORT) for method in samples}
        )
        cluster.on_leader(lambda: files.write_json(workdir / "results.json", results))
        cluster.on_leader(lambda: files.write_text(workdir / "report.html", page))

    if cluster.is_leader():
        report.print_report(results, kept, _first(samples, kept, _PRINTED))
    console.note(f"The model, the samples, results.json and report.html are in {workdir}.")
    return results


def _sample_all(
    inputs: Inputs, backbone: Backbone, store: Store, kept: str, folder: epath.Path, site: Site
) -> SampleFiles:
    """Trains and samples each method for each seed. The model keeps the first plugins of one."""
    config, samples = inputs.config, collections.defaultdict(list)
    for seed, examples in inputs.examples.items():
        latents = {name: backbone.encode(sentences) for name, sentences in examples.items()}
        for method in config.methods:
            trial = Trial(
                config, method, seed, backbone, latents, files.fingerprint(examples), site
            )
            if (method, seed) == (kept, config.seed):
                trial.keep_plugins(store)
            samples[method].append(trial.write_samples(folder))
    return samples


def _first(samples: SampleFiles, method: str, count: int) -> dict[str, list[str]]:
    return {condition: read(path)[:count] for condition, path in samples[method][0].items()}
