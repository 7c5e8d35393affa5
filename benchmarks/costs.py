"""Table 4: what each method trains, and for how long."""

import dataclasses
import functools
from collections.abc import Callable

import jax
from ml_collections import ConfigDict

from benchmarks.bench import Bench
from benchmarks.timing import Entry, timed
from ppvae_jax.backbone.scratch.kind import pretraining_job
from ppvae_jax.baselines.fine_tune import fine_tuning_job
from ppvae_jax.baselines.train import conditional_job
from ppvae_jax.config import SEMI_SUPERVISED
from ppvae_jax.data.batches import cached_rows
from ppvae_jax.plugins.gated import GatedTrainer
from ppvae_jax.plugins.train import Cohort, Task, Trainer, plugin_job
from ppvae_jax.plugins.vae import VAETrainer
from ppvae_jax.runtime import loop
from ppvae_jax.runtime.job import Job
from ppvae_jax.storage.store import Store
from ppvae_jax.training.plugins import settings_for

_CONDITIONS = 3
Cost = tuple[int, float]  # Parameters and seconds.


def measure(bench: Bench) -> Entry:
    config, store = bench.config(), Store.open(bench.model)
    backbone, sizes = bench.autoencoder(), bench.sizes
    recipe = ConfigDict({**config.backbone, **store.manifest["recipe"]["backbone"]})
    path = bench.folder / "costs.rows"
    rows = cached_rows(path, bench.corpus, backbone.tokenizer, backbone.max_tokens)
    count = config.data.num_examples
    examples = {str(i): bench.corpus[i::_CONDITIONS][:count] for i in range(_CONDITIONS)}
    task = Task({name: backbone.encode(each) for name, each in examples.items()}, gamma=0.1)
    cost = functools.partial(_cost, bench)

    once = cost(lambda s: pretraining_job(backbone.module, rows, s), recipe, sizes.cost_steps)
    table = [_row("backbone", once, (0, 0.0))]
    for method in SEMI_SUPERVISED:  # A new class changes the model, which must train again.
        own = config[method.replace("-", "_")]
        settings = ConfigDict({**own, "softmax_samples": recipe.loss.softmax_samples})
        job = functools.partial(conditional_job, method, backbone, rows, examples, seed=0)
        whole = cost(job, settings, sizes.cost_steps)
        table.append(_row(method, whole, whole))

    settings = ConfigDict({**config.fine_tune, "loss": recipe.loss})
    one = cost(lambda s: fine_tuning_job(backbone, examples["0"], s, 0), settings, sizes.cost_steps)
    table.append(_row("fine-tune", (_CONDITIONS * one[0], _CONDITIONS * one[1]), one))

    pool_PxZ = bench.backbone().summary.pool_PxZ
    kinds: dict[str, type[Trainer]] = {"ppvae": VAETrainer, "ours": GatedTrainer}
    ours = settings_for(store.manifest, config.ours)
    for (method, kind), settings in zip(kinds.items(), (config.plugin, ours), strict=True):
        cohort = Cohort.of([task], settings.beta, config.seed, pool_PxZ)
        jobs = [functools.partial(plugin_job, kind, cohort.part(0, k)) for k in (_CONDITIONS, 1)]
        table.append(_row(method, *(cost(job, settings, sizes.cohort_steps[0]) for job in jobs)))
    return {
        "rows": table,
        "method": f"A task of {_CONDITIONS} conditions on {bench.model}, and the last of them when "
        "the others are done. A schedule is squeezed into fewer steps, whose time is scaled back "
        "up. Compiling is not counted.",
    }


def _cost(bench: Bench, job_of: Callable[..., Job], settings: ConfigDict, most: int) -> Cost:
    steps = min(most, settings.steps)
    job = job_of(ConfigDict({**settings, "steps": steps}))
    job = dataclasses.replace(job, log_every=min(job.log_every, steps))
    context = loop.RunContext(bench.mesh)
    state, seconds, _ = timed(lambda: jax.block_until_ready(loop.train(job, context)))
    return sum(x.size for x in jax.tree.leaves(state.params)), seconds * settings.steps / steps


def _row(method: str, whole: Cost, one_more: Cost) -> Entry:
    keys = "method", "parameters", "seconds", "parameters_for_one_more", "seconds_for_one_more"
    return dict(zip(keys, (method, *whole, *one_more), strict=True))
