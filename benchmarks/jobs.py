"""A training job, run as the training loop runs it but one program at a time."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from benchmarks.timing import Rounds
from ppvae_jax.data.tokenizer import END, PAD
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job

Batch = list[np.ndarray]  # Each sentence's ids, closed by END.


def programs(job: Job, mesh: Mesh, steps: int) -> Iterator[tuple[Any, Any]]:
    """The state and the mean metrics after each program of so many steps, at most `log_every`."""
    advance, whole = job.trace(mesh).lower().compile(), meshes.replicated(mesh)
    step, count = meshes.to_devices((job.step, np.int32(steps)), whole)
    state, batches = job.initial_state(mesh), job.batches_from(mesh, 0)
    for done in itertools.count(steps, steps):
        state, metrics = advance(step, state, batches, count)
        batches = job.batches_from(mesh, done)
        jax.block_until_ready((state, batches))
        yield state, metrics


def rounds(job: Job, mesh: Mesh, work: Iterable[float]) -> Rounds:
    """A round is one program of `job.log_every` steps, and is worth the next amount of `work`."""
    return (amount for amount, _ in zip(work, programs(job, mesh, job.log_every), strict=False))


def sentences_read(job: Job, count: int) -> Iterator[list[list[Batch]]]:
    """What `count` programs read, by program, then step, then batch (the autoencoder's first)."""
    assert job.batches
    for start in range(0, count * job.log_every, job.log_every):
        indices = map(job.batches.index, range(start, start + job.log_every))
        yield [[_unpack(job.batches.read(rows)) for rows in index.T] for index in indices]


def _unpack(tokens_RxW: np.ndarray) -> Batch:
    tokens = tokens_RxW[tokens_RxW != PAD]
    return np.split(tokens, np.flatnonzero(tokens == END)[:-1] + 1)
