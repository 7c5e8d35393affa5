"""Throughput and peak memory, on all the devices. To pass, the work must also have its effect."""

import dataclasses
import pathlib
import statistics
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

import ppvae_jax
from benchmarks import flops, jobs
from benchmarks.bench import Bench
from benchmarks.device import machine
from benchmarks.plugins import cohort_of, made_up_tasks
from benchmarks.timing import Entry, timed
from ppvae_jax.plugins.train import plugin_job
from ppvae_jax.plugins.vae import VAETrainer
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job

_ROUNDS = 3
_CPU_PLUGIN_STEPS = 200  # In a round, of all the plugins together.


def pretraining(folder: pathlib.Path) -> Entry:
    """The paper's recipe. Its reconstruction loss must fall."""
    bench = Bench(folder, quick=machine.is_cpu())
    config = bench.config(paper=True)
    vae, job = bench.pretraining(config)
    seconds, figures = _train(job, meshes.make_mesh(), "reconstruction")
    steps = [step for program in jobs.sentences_read(job, 1) for step in program]
    lengths = [len(sentence) for batches in steps for sentence in batches[0]]
    return {
        "sentences_per_second": len(lengths) / seconds,
        "gflops": flops.pretraining(vae, config.backbone.loss, lengths) / seconds / 1e9,
        **figures,
    }


def plugins(folder: pathlib.Path, k: int) -> Entry:
    """`k` of the paper's plugins in one turn. Their error must fall."""
    config, mesh = Bench(folder, quick=machine.is_cpu()).config(paper=True), meshes.make_mesh()
    cohort = cohort_of(made_up_tasks(k, config), meshes.round_up(k, mesh.size), config)
    job = plugin_job(VAETrainer, cohort, config.plugin)
    if machine.is_cpu():
        job = dataclasses.replace(job, log_every=max(1, _CPU_PLUGIN_STEPS // k))
    seconds, figures = _train(job, mesh, "error")
    return {"plugin_steps_per_second": k * job.log_every / seconds, **figures}


def generation(folder: pathlib.Path) -> Entry:
    """`generate` on the shipped model, with its gate, and the decoder alone. Texts must vary."""
    model = ppvae_jax.load("yelp")
    count = 30 if machine.is_cpu() else 30_000
    generating, compiling, (*_, texts) = _time(lambda: model.generate("positive", count))
    latents = model.encode(texts)
    decoding, *_ = _time(lambda: model.decode(latents))
    unique = len(set(texts)) / count
    return {
        "passed": len(texts) == count and unique > 0.5,
        "sentences_per_second": count / generating,
        "decoded_per_second": count / decoding,
        "unique": unique,
        "compile_seconds": compiling,
        "peak_mib": machine.peak_mib(),
    }


def _train(job: Job, mesh: Mesh, falling: str) -> tuple[float, Entry]:
    """The seconds that one of the job's programs takes, and whether the metric `falling` fell."""
    programs = jobs.programs(job, mesh, job.log_every)
    seconds, compiling, metrics = _time(lambda: jax.device_get(next(programs)[1]))
    first, *_, last = (float(np.mean(each[falling])) for each in metrics)
    return seconds, {
        "passed": last < first,
        f"first_{falling}": first,
        f"last_{falling}": last,
        "compile_seconds": compiling,
        "peak_mib": machine.peak_mib(),
    }


def _time(function: Callable[[], Any]) -> tuple[float, float, list[Any]]:
    """The median seconds of a call after the first, the first's compiling, and all the results."""
    timings = [timed(function) for _ in range(1 + _ROUNDS)]
    seconds = statistics.median(timing.run_seconds for timing in timings[1:])
    return seconds, timings[0].compile_seconds, [timing.result for timing in timings]
