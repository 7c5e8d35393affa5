"""What a plugin costs, as more of them train together."""

import itertools

import jax
import numpy as np
from ml_collections import ConfigDict

from benchmarks.bench import Bench
from benchmarks.timing import Entry, Timing, timed
from ppvae_jax.plugins.gated import GatedTrainer
from ppvae_jax.plugins.train import Cohort, Task, train_cohort
from ppvae_jax.plugins.vae import VAETrainer
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.training.plugins import settings_for


def made_up_tasks(conditions: int, config: ConfigDict) -> list[Task]:
    """Pairs of conditions, each a Gaussian cloud of latents around a centre of its own."""
    rng = np.random.default_rng(0)
    shape = config.data.num_examples, config.backbone.model.latent_size

    def cloud() -> np.ndarray:
        return rng.normal(rng.normal(0, 0.3, shape[1]), 1, shape).astype(np.float32)

    gamma = config.tasks.sentiment.gamma
    return [Task({f"{i}": cloud(), f"{i + 1}": cloud()}, gamma) for i in range(0, conditions, 2)]


def cohort_of(tasks: list[Task], k: int, config: ConfigDict) -> Cohort:
    """The first `k` conditions. Even one alone keeps its negatives."""
    return Cohort.of(tasks, config.plugin.beta, config.seed).part(0, k)


def by_k(bench: Bench) -> Entry:
    slices = zip(bench.sizes.cohorts, bench.sizes.cohort_steps, strict=True)
    return {
        "rows": [_cost(bench, k, steps) for k, steps in slices],
        "method": "train_cohort at the paper's size, on a slice of the schedule. The steps' time "
        "is extrapolated to the whole schedule, and the time to set up is added once.",
    }


def new_conditions(bench: Bench) -> Entry:
    rows = [_plug(bench, k) for k in bench.sizes.new_conditions]
    method = (
        f"Encoding each condition's examples with {bench.model} and training its plugin by the "
        "method ours, with nothing compiled before. seconds includes compile_seconds."
    )
    return {"rows": rows, "method": method}


def _plug(bench: Bench, k: int) -> Entry:
    config, backbone, texts = bench.config(), bench.backbone(), itertools.cycle(bench.corpus)
    examples = [list(itertools.islice(texts, config.data.num_examples)) for _ in range(k)]

    def plug() -> None:
        task = Task({str(i): backbone.encode(each) for i, each in enumerate(examples)}, gamma=0.1)
        cohort = Cohort.of([task], config.ours.beta, config.seed, backbone.summary.pool_PxZ)
        train_cohort(
            GatedTrainer, cohort, settings_for(backbone.stored.manifest), RunContext(bench.mesh)
        )

    jax.clear_caches()
    _, running, compiling = timed(plug)
    return {"k": k, "compile_seconds": compiling, "seconds": running + compiling}


def _cost(bench: Bench, k: int, steps: int) -> Entry:
    config = bench.config(paper=True)
    cohort = cohort_of(made_up_tasks(k, config), k, config)

    def train(steps: int) -> Timing:
        settings = ConfigDict({**config.plugin.to_dict(), "steps": steps})
        return timed(train_cohort, VAETrainer, cohort, settings, RunContext(bench.mesh))

    cold, setup, sliced = train(1), train(1), train(steps)
    step_seconds = (sliced.run_seconds - setup.run_seconds) / (steps - 1)
    seconds = setup.run_seconds + step_seconds * (config.plugin.steps - 1)
    return {
        "k": k,
        "steps_timed": steps,
        "compile_seconds": cold.compile_seconds,
        "seconds": seconds,
        "seconds_per_plugin": seconds / k,
    }
