"""The backbone's optimizers: the paper's Adam, and Muon."""

from typing import Any

import jax
import optax

from ppvae_jax import tuning


def weight_decay(rate: float, steps_a_pass: float) -> float:
    """The decay at which the weights forget in a few passes, and learn no small corpus by heart.

    They forget in about 1 / (rate * decay) steps. `steps_a_pass` is the length of an epoch.
    """
    least, most = tuning.WEIGHT_DECAY
    return min(max(1 / (rate * tuning.PASSES_REMEMBERED * steps_a_pass), least), most)


def schedule(rate: float, steps: int) -> optax.Schedule:
    """A short warm-up, and a decay over the last two thirds."""
    warmup, decay = min(1 + steps // 50, 200), 1 + 2 * steps // 3
    rise = optax.linear_schedule(rate / warmup, rate, warmup)
    fall = optax.linear_schedule(rate, 0, decay)
    return optax.join_schedules([rise, fall], [steps - decay])


def make_optimizer(
    name: str, rate: float, steps: int, steps_a_pass: float
) -> optax.GradientTransformation:
    """Adam as section 5.4 says, or Muon on our schedule."""
    if name == "adam":
        return optax.adam(rate, b1=0.0)
    return optax.contrib.muon(
        schedule(rate, steps),
        weight_decay=weight_decay(rate, steps_a_pass),
        adam_weight_decay=0.4 * weight_decay(rate, steps_a_pass),
        ns_steps=3,  # With this preconditioning, three learn as well as the usual five.
        preconditioning="aol",
        muon_weight_dimension_numbers=_muon_matrices,
    )


def _muon_matrices(params: Any) -> Any:
    """Muon takes the layers' matrices, and leaves the embedding and the vectors to Adam."""
    matrix = optax.contrib.MuonDimensionNumbers()
    return jax.tree.map_with_path(lambda p, _: matrix if p[-1].key == "kernel" else None, params)
