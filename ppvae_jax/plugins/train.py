"""Training k plugins at once. A `Trainer` is written for one, and `jax.vmap` supplies the k."""

import collections
import dataclasses
import functools
import math
import operator
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax.plugins.gated import GatedTrainer
from ppvae_jax.plugins.plugin import Plugin, Spec, State
from ppvae_jax.plugins.vae import VAETrainer
from ppvae_jax.runtime import loop
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job

Trainer = VAETrainer | GatedTrainer  # Equal trainers share one compiled step.

_LOG_EVERY, _POINTS = 250, 20  # Steps between the points of a curve, and its fewest points.
_ROWS = 1_024  # Latents are filled up to a multiple, so that a few more need no new program.
_NO_POOL = np.empty((0, 0), np.float32)
_RUNAWAY = -100.0  # A sound plugin's loss is near 1.
_UNBOUNDED = (
    "Uncapped, Equation 5 has no lower bound: a plugin gains without end by fitting its negatives "
    "worse. Use --config.plugin.objective=capped, or a smaller gamma."
)


class Task(NamedTuple):
    """Conditions that are each other's negatives, with their examples' latents [n, Z] by name."""

    latents: Mapping[str, np.ndarray]
    gamma: float
    others: Sequence[np.ndarray] = ()  # More negatives, of conditions that get no plugin.

    @property
    def rivals(self) -> int:
        """How many other conditions each has."""
        return len(self.latents) + len(self.others) - 1


@dataclasses.dataclass(frozen=True)
class Cohort:
    """Plugins that train together: k names, k specs stacked, and the latents that these index."""

    names: Sequence[str]
    specs: Spec
    rivals: Sequence[int]  # For each, the number of other conditions in its task.
    latents_NxZ: np.ndarray
    pool_PxZ: np.ndarray  # Unlabelled latents.

    @classmethod
    def of(
        cls, tasks: Sequence[Task], beta: float, seed: int, pool_PxZ: np.ndarray = _NO_POOL
    ) -> "Cohort":
        """Lays all the tasks' latents end to end, and gives each condition its `Spec`."""
        names, specs, rivals, flat = [], [], [], []
        task_start = 0
        for task in tasks:
            groups = [*task.latents.values(), *task.others]
            start, task_size = task_start, sum(map(len, groups))
            gamma = task.gamma if task.rivals else 0.0  # One alone has no negatives.
            for name, latents in task.latents.items():
                # By its name, so that a plugin is the same whichever others train beside it.
                key = np.array([seed, zlib.crc32(str(name).encode())], np.uint32)
                rows = np.array([start, len(latents), task_start, task_size], np.int32)
                specs.append((key, np.float32(beta), np.float32(gamma), *rows))
                names.append(name)
                rivals.append(task.rivals)
                start += len(latents)
            flat += groups
            task_start += task_size
        stacked = Spec._make(map(np.stack, zip(*specs, strict=True)))
        return cls(names, stacked, rivals, np.concat(flat), pool_PxZ)

    def pick(self, index: Sequence[int], names: Sequence[str]) -> "Cohort":
        """Copies of the plugins at `index`, under these names."""
        specs = jax.tree.map(lambda x: x[np.array(index)], self.specs)
        rivals = [self.rivals[i] for i in index]
        return dataclasses.replace(self, names=names, specs=specs, rivals=rivals)

    def part(self, start: int, size: int) -> "Cohort":
        """`size` plugins from `start`. Past the end, nameless copies of the last fill it up."""
        index = [min(i, len(self.names) - 1) for i in range(start, start + size)]
        return self.pick(index, self.names[start : start + size])

    def variants(self, changes: Mapping[str, tuple[str, str, float]]) -> "Cohort":
        """Copies by their new names. Each is of a plugin, with a field of its spec changed."""
        copies = self.pick([self.names.index(name) for name, *_ in changes.values()], list(changes))
        for i, (_, field, value) in enumerate(changes.values()):
            getattr(copies.specs, field)[i] = value
        return copies


def train_cohort(
    kind: type[Trainer],
    cohort: Cohort,
    settings: ConfigDict,
    context: loop.RunContext,
    name: str = "plugins",
) -> dict[str, Plugin]:
    """Each condition's plugin. `settings` are those of its `kind`."""
    turns = list(_turns(kind, cohort, settings, context.mesh.size))
    module = kind.of(settings, cohort.latents_NxZ.shape[1], rivals=0).module
    plugins, end = {}, 0
    for number, turn in enumerate(turns, 1):
        start, end = end, end + len(turn.rivals)
        label = name if len(turns) == 1 else f"{name} {number}/{len(turns)}"
        job = plugin_job(kind, turn, settings, label)
        stacked = meshes.to_host(loop.train(job, context.within(f"{start}-{end}")).params)
        for i, condition in enumerate(turn.names):
            plugins[condition] = Plugin(module, jax.tree.map(operator.itemgetter(i), stacked))
    return {condition: plugins[condition] for condition in cohort.names}


def _turns(
    kind: type[Trainer], cohort: Cohort, settings: ConfigDict, devices: int
) -> Iterator[Cohort]:
    """Parts that each share one step, divide among the devices, and fit on them.

    A gate's step depends on its number of rivals, so tasks of unlike size may take turns.
    """
    by_trainer = collections.defaultdict(list)
    for i, rivals in enumerate(cohort.rivals):
        by_trainer[kind.of(settings, cohort.latents_NxZ.shape[1], rivals)].append(i)
    for index in by_trainer.values():
        alike = cohort.pick(index, [cohort.names[i] for i in index])
        count = len(index)
        turns = math.ceil(count / (settings.per_device * devices))
        size = meshes.round_up(math.ceil(count / turns), devices)
        yield from (alike.part(start, size) for start in range(0, count, size))


def plugin_job(
    kind: type[Trainer], cohort: Cohort, settings: ConfigDict, name: str = "plugins"
) -> Job:
    """One turn: the cohort's plugins, split over the devices, as one job for the training loop."""
    trainer = kind.of(settings, cohort.latents_NxZ.shape[1], max(cohort.rivals))
    init, step = _vmapped(trainer)
    rows = meshes.round_up(len(cohort.latents_NxZ), _ROWS)

    def describe(metrics: dict[str, np.ndarray]) -> dict[str, float]:
        each = {
            f"{metric}/{condition}": float(value)
            for metric, values in metrics.items()
            for condition, value in zip(cohort.names, values, strict=False)
        }
        return {**each, "loss": float(metrics["loss"][: len(cohort.names)].mean())}

    job = Job(
        name=name,
        init=Partial(init, cohort.specs),
        step=Partial(step, meshes.pad_rows(cohort.latents_NxZ, rows), cohort.pool_PxZ),
        steps=settings.steps,
        log_every=min(_LOG_EVERY, math.ceil(settings.steps / _POINTS)),
        sharding=lambda mesh, _: meshes.split(mesh),
        describe=describe,
    )
    if kind is VAETrainer and settings.objective in ("printed", "uncapped"):
        return dataclasses.replace(job, lowest_loss=_RUNAWAY, remedy=_UNBOUNDED)
    return job


@functools.cache  # The same functions each time, so that later turns compile nothing.
def _vmapped(trainer: Trainer) -> tuple[Any, Any]:
    def step(latents_NxZ: Any, pool_PxZ: Any, states: State, _: None) -> tuple[State, Any]:
        return jax.vmap(functools.partial(trainer.step, latents_NxZ, pool_PxZ))(states)

    return jax.vmap(functools.partial(State.start, trainer)), step
