"""The same inputs on all the devices, and in float32 on one CPU device, give the same outputs.

With no accelerator, the devices are two of the CPU's, with the weights sharded over them.
"""

import dataclasses
import pathlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jax.sharding import Mesh

from benchmarks import jobs
from benchmarks.bench import Bench
from benchmarks.device import machine
from benchmarks.timing import Entry
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.config import defaults
from ppvae_jax.data import shipped
from ppvae_jax.generation.program import GROUP
from ppvae_jax.generation.scheduler import Request, drafter_for
from ppvae_jax.plugins.stack import Stack
from ppvae_jax.plugins.train import Cohort, Task, plugin_job
from ppvae_jax.plugins.vae import VAETrainer
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.store import Store

# The largest error that passes, as a share of the reference. Latents, losses and gradients differ
# by rounding. Rounding can also tip a choice, and so change all the rest of a text, or the sign of
# a tiny gradient, and so all of Adam's first update to that weight.
_TOLERANCE = {
    "float32": dict(latents=1e-3, loss=1e-3, gradient=1e-2, update=0.1, texts=0.02),
    "bfloat16": dict(latents=0.03, loss=0.03, gradient=0.2, update=0.6, texts=0.35),
}

Outputs = dict[str, Any]  # Pytrees of arrays, named as in `_TOLERANCE`.
Program = Callable[[Mesh, str], Outputs]  # Given where to run, and in which precision.


def generation(folder: pathlib.Path, precision: str) -> Entry:
    """The one program, for all the shipped plugins: its drafts, and which of them it keeps."""

    def program(mesh: Mesh, precision: str) -> Outputs:
        backbone, store = _shipped(mesh, precision), Store.open("yelp")
        plugins = [Condition.load(store, name) for name in store.names("plugins")]
        groups = 2 if machine.is_cpu() else 32
        requests = [Request.of(plugin, groups * GROUP // 4, seed=0) for plugin in plugins]
        for request in requests:  # The least rounding would move a drawn token.
            request.strategy = dataclasses.replace(request.strategy, temperature=0.0)
        drafter = drafter_for(backbone, Stack.of([each.plugin for each in plugins]), requests)
        k_G, place_G = np.divmod(np.arange(len(plugins) * groups), groups)
        drafts, flaw_N = drafter(k_G, GROUP * place_G)
        texts = [f"{t} {not flaw}" for t, flaw in zip(drafter.spell(drafts), flaw_N, strict=True)]
        return {"texts": np.array(texts), "latents": backbone.encode(_examples("positive"))}

    return compare(program, precision)


def pretraining(folder: pathlib.Path, precision: str) -> Entry:
    """One step of the paper's recipe."""

    def program(mesh: Mesh, precision: str) -> Outputs:
        bench = Bench(folder, quick=machine.is_cpu())
        config = bench.config(paper=True)
        config.precision, config.backbone.log_every = precision, 1
        return _one_step(bench.pretraining(config)[1], mesh)

    return compare(program, precision)


def plugins(folder: pathlib.Path, precision: str) -> Entry:
    """One step of the paper's plugins. They stay in float32, but their examples' latents do not."""

    def program(mesh: Mesh, precision: str) -> Outputs:
        backbone, settings = _shipped(mesh, precision), defaults().plugin
        latents = {name: backbone.encode(_examples(name)) for name in ("negative", "positive")}
        cohort = Cohort.of([Task(latents, gamma=0.1)], settings.beta, seed=0)
        cohort = cohort.part(0, meshes.round_up(len(latents), jax.device_count()))
        return _one_step(plugin_job(VAETrainer, cohort, settings), mesh)

    return compare(program, precision)


def verdict(found: Outputs, expected: Outputs, precision: str) -> Entry:
    """Each output's error, and whether all are within their tolerance. NaN is within none."""
    errors = {name: _error(found[name], expected[name]) for name in expected}
    passed = all(error <= _TOLERANCE[precision][name] for name, error in errors.items())
    return {"passed": passed, **{f"{name}_error": error for name, error in errors.items()}}


def _error(found: Any, expected: Any) -> float:
    """The share of texts that differ, or the norm of the difference over that of `expected`."""
    a, b = (np.concat([np.ravel(x) for x in jax.tree.leaves(tree)]) for tree in (found, expected))
    if np.issubdtype(b.dtype, np.str_):
        return float(np.mean(a != b))
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def compare(program: Program, precision: str) -> Entry:
    jax.config.update("jax_num_cpu_devices", 2)
    expected = program(meshes.make_mesh(devices=jax.devices("cpu")[:1]), "float32")
    # Left to itself, an accelerator rounds the factors of float32 products too.
    with jax.default_matmul_precision("highest" if precision == "float32" else None):
        found = program(meshes.make_mesh(fsdp=jax.device_count()), precision)
    return verdict(found, expected, precision)


def _one_step(job: Job, mesh: Mesh) -> Outputs:
    before = meshes.to_host(job.initial_state(mesh).params)
    state, metrics = meshes.to_host(next(jobs.programs(job, mesh, steps=1)))
    return {
        "loss": metrics["loss"],
        "gradient": optax.tree.get(state.optimizer, "mu"),  # Adam's, after one step: a multiple.
        "update": jax.tree.map(np.subtract, state.params, before),
    }


def _shipped(mesh: Mesh, precision: str) -> Backbone:
    return Store.open("yelp").load_backbone(mesh, precision)


def _examples(condition: str) -> list[str]:
    return (shipped.examples_folder("yelp") / f"{condition}.txt").read_text().splitlines()
