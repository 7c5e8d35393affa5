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
from etils import epath
from jax.sharding import Mesh

from ppvae_jax.errors import DivergedError, Interrupted
from ppvae_jax.runtime import cluster, console, signals
from ppvae_jax.runtime.checkpoints import History, audit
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
        return _run(job, context, None)
    with contextlib.closing(History(context.folder / "checkpoints")) as history:
        if _goes_on(job, history.latest, history):
            state = _run(job, context, history)
            if history.best == history.latest:
                return state
        return history.load(history.best, job.abstract_state(context.mesh))


def _run(job: Job, context: RunContext, history: History | None) -> Any:
    """The host stays one program ahead, so the devices pause only to be measured or saved."""
    done = history.latest if history else 0
    if history and done:
        console.note(f"{job.name}: resuming at step {done}.")
        state = history.load(done, job.abstract_state(context.mesh))
    else:
        state = job.initial_state(context.mesh)
    advance = job.compiled(context.mesh)
    batches = job.batches_from(context.mesh, done)
    poll = cluster.Poll(context.mesh)
    started, saved_at = time.monotonic(), 0.0
    unread: list[tuple[int, Any]] = []  # The step and metrics of a program that may still run.

    def log(step: int, metrics: Any, **figures: float) -> None:
        point = job.describe(jax.device_get(metrics)) | figures
        for name, value in point.items():
            if not math.isfinite(value) or (name == "loss" and value < job.lowest_loss):
                raise _diverged(job, step, f"{name} is {value:.3g}", history)
        if history:  # Not sooner, or Ctrl-C would wait for the compiler.
            signals.UNSAVED.set()
        curves.add(step, point)
        show(step, f"loss {point['loss']:.3f}")

    with (
        signals.deferred(history is not None) as received,
        contextlib.closing(Curves(context.folder, done)) as curves,
        console.progress(job.name, job.steps, done) as show,
    ):
        stop = 0.0
        while _goes_on(job, done, history) and not stop:
            count = min(job.log_every, job.steps - done)
            state, metrics = advance(state, batches, count)
            done += count
            batches = job.batches_from(context.mesh, done)
            if unread:
                log(*unread.pop())

            stop, now = poll(max(received, default=0), time.monotonic() - started)
            due = stop or now - saved_at >= context.checkpoint_seconds
            figures = {}
            if job.evaluate and (done % job.eval_every < count or done == job.steps):
                figures = job.evaluate(state)
            if not (figures or done == job.steps or (history and due)):
                unread.append((done, metrics))
                continue

            log(done, metrics, **figures)
            finite, checksum = audit(state)
            if not finite:
                raise _diverged(job, done, "a weight is NaN or infinite", history)
            if history:
                curves.flush()
                history.save(done, state, figures.get("dev_loss"), checksum)
                saved_at = now
        if history:
            history.wait()
    if signal_number := cluster.gather(max(received, default=0)).max():
        raise Interrupted(int(signal_number))
    return state


def _goes_on(job: Job, done: int, history: History | None) -> bool:
    return done < job.steps and not (history and history.latest - history.best >= job.patience)


def _diverged(job: Job, step: int, fault: str, history: History | None) -> DivergedError:
    latest = history and history.latest
    kept = f"The checkpoint of step {latest} is kept. " if latest else ""
    return DivergedError(f"{job.name} diverged by step {step}: {fault}. {kept}{job.remedy}")
