"""`ppvae_jax.train_plugins`: the paper's plugins on any encoder's latents, with no backbone."""

import dataclasses
import math
import operator
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from ppvae_jax import arguments
from ppvae_jax.config import defaults
from ppvae_jax.errors import UserError, wrong_argument
from ppvae_jax.plugins.plugin import Plugin
from ppvae_jax.plugins.train import Cohort, Task, train_cohort
from ppvae_jax.plugins.vae import PluginVAE, VAETrainer
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.runtime.mesh import make_mesh


@dataclasses.dataclass(frozen=True, eq=False)
class Plugins:
    """What `train_plugins` returns: k trained PluginVAEs.

    Attributes:
      names: The k conditions, in the order in which they were given.
      module: The Flax module that they share.
      params: Its weights. Each array has a first axis of k, in the order of `names`.

    Example:
      plugins = ppvae.train_plugins({"near": near_NxZ, "far": far_NxZ})
      plugins.sample("far", 100, seed=1)
    """

    names: list[str]
    module: PluginVAE
    params: Any = dataclasses.field(repr=False)

    def sample(self, name: str, n: int, *, seed: int = 0) -> np.ndarray:
        """Equation 6: `n` new latents [n, Z] of the condition `name`."""
        if name not in self.names:
            raise wrong_argument("name", name, f"one of {self.names!r:.200}")
        arguments.check_range("n", n, 0, math.inf, whole=True)
        arguments.check_seed(seed)
        own = jax.tree.map(operator.itemgetter(self.names.index(name)), self.params)
        return Plugin(self.module, own).sample(jax.random.key(seed), int(n))


def train_plugins(
    latents: Mapping[str, ArrayLike],
    *,
    steps: int = 20_000,
    beta: float = 5.0,
    gamma: float = 0.1,
    seed: int = 0,
) -> Plugins:
    """Trains a plugin for each condition by Equation 5, all in one step that the devices share.

    Args:
      latents: Each condition's examples [n, Z], by its name. They are the others' negatives.
      steps: Of training, on batches of 128.
      beta: The KL to aim for, in nats. More gives more varied samples.
      gamma: The weight of the negatives. At 0 the loss is Equation 3.
      seed: Of the first weights and of the batches.

    Example:
      plugins = ppvae.train_plugins({"near": near_NxZ, "far": far_NxZ}, steps=2_000)
    """
    arguments.check_range("steps", steps, 1, 2**31 - 1, whole=True)
    arguments.check_range("beta", beta, 0, 1e6)
    arguments.check_range("gamma", gamma, 0, 1e6)
    arguments.check_seed(seed)
    context = RunContext(make_mesh())
    given = _checked(latents)
    # The loss and its settings are for latents that are spread as N(0, 1) is, as the paper's are.
    all_NxZ = np.concat(list(given.values()))
    mean_Z, scale = all_NxZ.mean(axis=0), np.sqrt(all_NxZ.var(axis=0).mean()) or 1.0
    scaled = {name: ((v - mean_Z) / scale).astype(np.float32) for name, v in given.items()}
    cohort = Cohort.of([Task(scaled, gamma)], beta, seed)

    settings = defaults().plugin
    settings.steps = int(steps)
    trained = train_cohort(VAETrainer, cohort, settings, context)
    params = jax.tree.map(lambda *each: np.stack(each), *(p.params for p in trained.values()))
    _undo_scaling(params["params"], mean_Z, scale)
    return Plugins(list(trained), PluginVAE(len(mean_Z), settings.latent_size), params)


def _undo_scaling(params: Any, mean_Z: np.ndarray, scale: float) -> None:
    """Changes the outer layers, so that they take and give v in place of (v - mean) / scale."""
    first, last = params["encoder"]["Dense_0"], params["decoder"]["Dense_2"]
    first["kernel"] /= scale
    first["bias"] -= mean_Z @ first["kernel"]
    last["kernel"] *= scale
    last["bias"] *= scale
    last["bias"] += mean_Z


def _checked(latents: Any) -> dict[str, np.ndarray]:
    if not (isinstance(latents, Mapping) and latents):
        raise wrong_argument("latents", latents, "a dict of arrays [n, Z] by name")
    found = {name: _matrix(f"latents[{name!r}]", value) for name, value in latents.items()}
    name_by_size = {array.shape[1]: name for name, array in found.items()}
    if len(name_by_size) > 1:
        sizes = " and ".join(f"{name!r} has {size}" for size, name in name_by_size.items())
        raise UserError(f"All latents must have one size Z, but {sizes}.")
    return found


def _matrix(name: str, value: Any) -> np.ndarray:
    try:
        array = np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{name} must be an array [n, Z] of real numbers: {error}") from error
    if array.ndim != 2 or not array.size:
        raise UserError(f"{name} has the shape {array.shape}, but must be [n, Z] and not empty.")
    if len(rows := np.flatnonzero(~(np.abs(array) <= np.finfo(np.float32).max).all(axis=1))):
        raise UserError(f"Row {rows[0]} of {name} has a value that is NaN or infinite in float32.")
    return array
