"""A job that compiles in a moment, for the tests of the loop and of checkpoints."""

import dataclasses
import json

import jax
import numpy as np
from etils import epath
from jax.tree_util import Partial

from ppvae_jax.runtime import loop
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Batches, Job

STEPS, LOG_EVERY, BATCH = 42, 5, 12
# The last row is padding. A NaN in the first is out of reach unless a test asks for it.
DATA = np.float32([[np.nan] * 4, *np.random.default_rng(0).normal(size=(99, 4)), [0] * 4])


def init():
    key = jax.random.PRNGKey(0)
    return {"step": np.int32(0), "key": key, "weights": jax.random.normal(key, (8, 4))}


def step(state, batch):
    """The weights depend on every batch and every key so far, and on their order."""
    key, noise_key = jax.random.split(state["key"])
    error = state["weights"] - batch.sum(0) / BATCH + jax.random.normal(noise_key, (8, 4))
    weights = state["weights"] - 0.01 * error
    return {"step": state["step"] + 1, "key": key, "weights": weights}, {"loss": (error**2).mean()}


def index(step):
    return np.random.default_rng(step).integers(1, len(DATA) - 1, BATCH)


def job(at=None, **changes):
    """`at` maps a step to what is to happen when its batch is read."""
    pending = dict(at or {})

    def eventful_index(step):
        instead = pending.pop(step, lambda: None)()
        return index(step) if instead is None else instead

    batches = Batches(eventful_index, DATA.__getitem__)
    plain = Job("toy", Partial(init), Partial(step), STEPS, LOG_EVERY, batches)
    return dataclasses.replace(plain, **changes)


def dev_losses(losses):
    """Settings for a job that is evaluated every ten steps, with the results given."""
    return dict(eval_every=10, evaluate=lambda state: {"dev_loss": losses[int(state["step"])]})


def mesh(devices=1, fsdp=1):
    return meshes.make_mesh(fsdp, jax.devices()[:devices])


def train(job, folder=None, devices=1, fsdp=1, checkpoint_seconds=float("inf")):
    context = loop.RunContext(
        mesh(devices, fsdp), folder and epath.Path(folder), checkpoint_seconds
    )
    return loop.train(job, context)


def saved(folder):
    return sorted(int(path.name) for path in (folder / "checkpoints").iterdir())


def curve(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
