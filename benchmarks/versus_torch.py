"""Pretraining, plugin training and generation, each against the PyTorch twin."""

import itertools
from collections.abc import Callable

import jax
import numpy as np
import torch

from benchmarks import jobs
from benchmarks.bench import Bench
from benchmarks.plugins import cohort_of, made_up_tasks
from benchmarks.timing import Entry, Rounds, race, timed
from benchmarks.twin import backbone as twin_backbone
from benchmarks.twin import decoding, weights
from benchmarks.twin.plugin import PluginTrainer
from benchmarks.twin.pretrain import Pretrainer
from ppvae_jax.backbone.protocols import Batch
from ppvae_jax.errors import UserError
from ppvae_jax.plugins.train import plugin_job
from ppvae_jax.plugins.vae import VAETrainer
from ppvae_jax.storage.condition import Condition
from ppvae_jax.storage.store import Store

_PLUGINS = 8


def pretrain(bench: Bench) -> Entry:
    config, device = bench.config(paper=True), _twin_device()
    vae, job = bench.pretraining(config)
    programs = list(jobs.sentences_read(job, 1 + bench.sizes.rounds))
    work = [sum(len(batches[0]) for batches in program) for program in programs]
    twin = Pretrainer(twin_backbone.PretrainVAE(vae), config.backbone, device)

    def baseline() -> Rounds:
        for program, sentences in zip(programs, work, strict=True):
            for batches in program:
                twin.step(batches)
            _wait(device)
            yield sentences

    ours = jobs.rounds(job, bench.mesh, work)
    return {
        **race(ours, baseline(), bench.sizes.rounds, "sentences/s"),
        "twin_device": device.type,
        "method": f"Rounds of {job.log_every} steps of the paper's recipe on the same sentences, "
        "in whole words. The critic's batches are timed, but only the autoencoder's are counted.",
    }


def plugins(bench: Bench) -> Entry:
    config, device, steps = bench.config(paper=True), _twin_device(), bench.sizes.plugin_steps
    tasks = made_up_tasks(_PLUGINS, config)
    job = plugin_job(VAETrainer, cohort_of(tasks, _PLUGINS, config), config.plugin)
    twins = [
        PluginTrainer(positives, negatives, task.gamma, config.plugin, device)
        for task in tasks
        for positives, negatives in itertools.permutations(task.latents.values())
    ]

    def baseline() -> Rounds:
        while True:
            for twin in twins:
                for _ in range(steps):
                    twin.step()
            _wait(device)
            yield _PLUGINS * steps

    ours = jobs.rounds(job, bench.mesh, itertools.repeat(_PLUGINS * job.log_every))
    entry = race(ours, baseline(), bench.sizes.rounds, "plugin steps/s")
    schedule = _PLUGINS * job.steps
    return {
        **entry,
        "schedule_seconds": {side: schedule / entry[side] for side in ("ours", "baseline")},
        "twin_device": device.type,
        "method": f"{_PLUGINS} plugins at once against {_PLUGINS} in turn. Steps all cost the "
        f"same, so a round is a slice of the {job.steps:,}: {job.log_every} of ours, {steps} of "
        "the twin's. schedule_seconds is extrapolated.",
    }


def generate(bench: Bench) -> Entry:
    store, device, sizes = Store.open(bench.model), _twin_device(), bench.sizes
    backbone = bench.autoencoder()
    z_NxZ = Condition.load(store, bench.condition).plugin.sample(jax.random.key(0), sizes.samples)
    twin = twin_backbone.PretrainVAE(backbone.module).to(device)
    twin.load_state_dict(weights.of_backbone(backbone.params))

    def twin_decode(z_NxZ: np.ndarray, batch: int) -> list[str]:
        parts = torch.tensor(z_NxZ, device=device).split(batch)
        tokens = [decoding.greedy(twin, z, backbone.max_tokens, backbone.tokenizer) for z in parts]
        return backbone.tokenizer.decode(torch.cat(tokens).tolist())

    def trial(batch: int) -> float:
        some = z_NxZ[: max(sizes.twin_batches)]
        return min(timed(twin_decode, some, batch).run_seconds for _ in range(2))

    batch, written = min(sizes.twin_batches, key=trial), {}

    def rounds(side: str, decode: Callable[[np.ndarray], list[str]]) -> Rounds:
        while True:
            written[side] = decode(z_NxZ)
            yield len(z_NxZ)

    ours, baseline = (
        rounds("ours", lambda z: backbone.decode(Batch.of(z))),
        rounds("twin", lambda z: twin_decode(z, batch)),
    )
    return {
        **race(ours, baseline, sizes.sample_rounds, "sentences/s"),
        "agreement": float(np.mean(np.array(written["ours"]) == np.array(written["twin"]))),
        "mean_words": float(np.mean([len(sentence.split()) for sentence in written["ours"]])),
        "twin_batch": batch,
        "twin_device": device.type,
        "method": f"{len(z_NxZ):,} latents of the condition {bench.condition} of {bench.model}, "
        f"decoded greedily to strings. The twin takes its fastest batch of {sizes.twin_batches}.",
    }


def _twin_device() -> torch.device:
    if jax.default_backend() != "gpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise UserError("JAX sees a GPU and PyTorch does not. Install PyTorch's CUDA build.")
    torch.set_float32_matmul_precision("high")  # TensorFloat-32, which JAX uses by default.
    return torch.device("cuda")


def _wait(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()
