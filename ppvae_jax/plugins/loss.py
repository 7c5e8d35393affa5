"""Equations 3 and 5, for one plugin."""

import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from ppvae_jax import gaussian, tuning
from ppvae_jax.errors import UserError


class Fit(NamedTuple):
    """How well a plugin autoencodes a batch."""

    error: jax.Array  # -log p(v|z_c) as a squared error, the mean over batch and dimensions.
    kl: jax.Array  # KL(q(z_c|v) || p(z_c)), the mean over the batch.
    latents: jax.Array  # The batch v, [B, Z],
    rebuilt: jax.Array  # and what the plugin made of it.


# (positive, negative, beta, gamma) -> the loss
Objective = Callable[[Fit, Fit, jax.Array, jax.Array], jax.Array]


def fit(plugin: Any, v_BxZ: jax.Array, key: jax.Array) -> Fit:
    """The two terms of Equation 3, for latents v. `plugin` is a bound PluginVAE."""
    mean_BxC, log_var_BxC = plugin.encode(v_BxZ)
    rebuilt_BxZ = plugin.decode(gaussian.sample(key, mean_BxC, log_var_BxC))
    kl_B = gaussian.kl_to_prior(mean_BxC, log_var_BxC)
    return Fit(jnp.mean((rebuilt_BxZ - v_BxZ) ** 2), kl_B.mean(), v_BxZ, rebuilt_BxZ)


def single_loss(positive: Fit, beta: jax.Array) -> jax.Array:
    """Equation 3: L_single(v) = -E[log p(v|z_c)] + |KL(q(z_c|v) || p(z_c)) - beta|."""
    return positive.error + jnp.abs(positive.kl - beta)


def printed_loss(positive: Fit, negative: Fit, beta: jax.Array, gamma: jax.Array) -> jax.Array:
    """Equation 5 as printed: L_single(v) - gamma * L_single(v'), where v' are the negatives.

    It has no lower bound, so training on it can diverge.
    """
    return single_loss(positive, beta) - gamma * single_loss(negative, beta)


def uncapped_loss(positive: Fit, negative: Fit, beta: jax.Array, gamma: jax.Array) -> jax.Array:
    """Equation 5 as in the authors' code: the negatives' KL is pulled to beta, not pushed from it.

    It has no lower bound either.
    """
    error, kl = negative.error, negative.kl
    return single_loss(positive, beta) - gamma * error + gamma * jnp.abs(kl - beta)


def capped_loss(positive: Fit, negative: Fit, beta: jax.Array, gamma: jax.Array) -> jax.Array:
    """The authors' loss with a lower bound: the negatives' error counts only up to a cap."""
    error = jnp.minimum(negative.error, tuning.ERROR_CAP * jax.lax.stop_gradient(positive.error))
    return uncapped_loss(positive, negative._replace(error=error), beta, gamma)


def _single(positive: Fit, negative: Fit, beta: jax.Array, gamma: jax.Array) -> jax.Array:
    return single_loss(positive, beta)


def objective(name: str) -> Objective:
    """The function that `config.plugin.objective` names: one of ours, or MODULE:FUNCTION."""
    ours = dict(single=_single, printed=printed_loss, uncapped=uncapped_loss, capped=capped_loss)
    try:
        return ours.get(name) or pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import config.plugin.objective, {name}: {error}.") from error


def beta_at(step: jax.Array, beta: jax.Array, steps: int) -> jax.Array:
    """Section 5.4: beta rises linearly from 0 during the first half of training."""
    return beta * jnp.minimum(1.0, 2 * step / steps)
