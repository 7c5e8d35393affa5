"""The one training loop: it resumes, logs, evaluates, checkpoints and stops on request.

State and batches are functions of the seed and the step, so a run that was cut off anywhere ends
with the very weights of one that was not.
"""

import contextlib
import dataclasses
import math
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from etils import epath
from jax.sharding import Mesh

from ppvae_jax.errors import DivergedError, Interrupted
from ppvae_jax.runtime import cluster, console, signals
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.checkpoints import History
from ppvae_jax.runtime.curves import Curves
from ppvae_jax.runtime.job import Job


@dataclasses.dataclass(frozen=True)
class RunContext:
    """Where a job runs, and where it keeps checkpoints and curves. With no folder it keeps none."""

    mesh: Mesh
    folder: epath.Path | None = None
    checkpoint_seconds: float = 180.0

    def within(self, name: str) -> "RunContext":
        return dataclasses.replace(self, folder=self.folder and self.folder / name)


def train(job: Job, context: RunContext) -> Any:
    """Trains what is left of `job`. Returns the last state, or the best on dev that was saved."""
    if context.folder is None:
        return _run(job, context, job.initial_state(context.mesh), 0, None)
    with contextlib.closing(History(context.folder / "checkpoints")) as history:
        like, done = job.abstract_state(context.mesh), history.latest
        if _goes_on(job, done, history):
            if done:
                console.note(f"{job.name}: resuming at step {done}.")
            state = history.load(done, like) if done else job.initial_state(context.mesh)
            _run(job, context, state, done, history)
        return history.load(history.best, like)


def _run(job: Job, context: RunContext, state: Any, done: int, history: History | None) -> Any:
    advance, batches = job.compiled(context.mesh), job.batches_from(context.mesh, done)
    saved_at = time.monotonic()
    with (
        signals.deferred(history is not None) as received,
        contextlib.closing(Curves(context.folder, done)) as curves,
        console.progress(job.name, job.steps, done) as show,
    ):
        while _goes_on(job, done, history):
            count = min(job.log_every, job.steps - done)
            state, metrics = advance(state, batches, count)
            done += count
            batches = job.batches_from(context.mesh, done)  # Read while the devices work.
            point = job.describe(meshes.to_host(metrics))
            if job.evaluate and (done % job.eval_every < count or done == job.steps):
                point |= job.evaluate(state)
            if fault := _fault(job, point):
                raise _diverged(job, done, fault, history)
            if history:  # Not sooner, or Ctrl-C would wait for the compiler.
                signals.UNSAVED.set()
            curves.add(done, point)
            show(done, f"loss {point['loss']:.3f}")

            signal_number = cluster.highest(max(received, default=0))
            overdue = cluster.highest(time.monotonic() - saved_at > context.checkpoint_seconds)
            due = signal_number or overdue or "dev_loss" in point
            kept = done == job.steps or (history and due)
            if kept and not _is_finite(state):
                raise _diverged(job, done, "a weight is NaN or infinite", history)
            if kept and history:
                curves.flush()
                history.save(done, state, point.get("dev_loss"))
                saved_at = time.monotonic()
            if signal_number:
                raise Interrupted(signal_number)
    if signal_number := cluster.highest(max(received, default=0)):  # During the last save.
        raise Interrupted(signal_number)
    return state


def _goes_on(job: Job, done: int, history: History | None) -> bool:
    return done < job.steps and not (history and history.latest - history.best >= job.patience)


def _fault(job: Job, point: dict[str, float]) -> str | None:
    for name, value in point.items():
        if not math.isfinite(value) or (name == "loss" and value < job.lowest_loss):
            return f"{name} is {value:.3g}"
    return None


def _is_finite(state: Any) -> bool:
    """Each host reads its own shards, as it does to save them. That compiles nothing."""
    floats = [x for x in jax.tree.leaves(state) if jnp.issubdtype(x.dtype, jnp.floating)]
    shards = (shard.data for x in floats for shard in x.addressable_shards if not shard.replica_id)
    return not cluster.highest(not all(np.isfinite(np.asarray(x)).all() for x in shards))


def _diverged(job: Job, step: int, fault: str, history: History | None) -> DivergedError:
    latest = history and history.latest
    kept = f"The checkpoint of step {latest} is kept. " if latest else ""
    return DivergedError(f"{job.name} diverged by step {step}: {fault}. {kept}{job.remedy}")
