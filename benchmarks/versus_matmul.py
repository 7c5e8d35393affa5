"""How much of the device's matmul rate pretraining turns into useful work."""

from typing import Any

import jax
import jax.numpy as jnp

from benchmarks import flops, jobs
from benchmarks.bench import Bench
from benchmarks.timing import Entry, Rounds, race


def pretrain(bench: Bench) -> Entry:
    config, sizes = bench.config(), bench.sizes
    vae, job = bench.pretraining(config)
    lengths = [
        [len(sentence) for batches in program for sentence in batches[0]]
        for program in jobs.sentences_read(job, 1 + sizes.rounds)
    ]
    work = [flops.pretraining(vae, config.backbone.loss, each) / 1e9 for each in lengths]
    ours = jobs.rounds(job, bench.mesh, work)
    baseline = _matmuls(sizes.matmul_side, sizes.matmuls, vae.dtype)
    entry = race(ours, baseline, sizes.rounds, "GFLOP/s")
    return {
        **entry,
        "sentences_per_second": entry["ours"] * sum(map(len, lengths)) / sum(work),
        "method": f"Rounds of {job.log_every} steps at the shipped size, counting the model's "
        f"matmuls on real tokens, against square {vae.dtype} matmuls of side {sizes.matmul_side}.",
    }


def _matmuls(side: int, count: int, dtype: Any) -> Rounds:
    a, b = jax.random.normal(jax.random.key(0), (2, side, side), dtype)
    matmul = jax.jit(jnp.matmul)
    while True:
        for _ in range(count):
            matmul(a, b).block_until_ready()
        yield count * 2 * side**3 / 1e9
