"""Diagonal Gaussians, as both autoencoders' posteriors are."""

import jax
import jax.numpy as jnp


def sample(key: jax.Array, mean: jax.Array, log_var: jax.Array) -> jax.Array:
    """A draw that can be differentiated: the reparameterisation trick."""
    return mean + jnp.exp(log_var / 2) * jax.random.normal(key, mean.shape)


def kl_to_prior(mean: jax.Array, log_var: jax.Array) -> jax.Array:
    """KL(N(mean, var) || N(0, 1)) in nats, summed over the last axis."""
    return jnp.sum(mean**2 + jnp.exp(log_var) - log_var - 1, axis=-1) / 2


def log_density(z: jax.Array, mean: jax.Array, log_var: jax.Array) -> jax.Array:
    """log N(z; mean, var), summed over the last axis."""
    return jax.scipy.stats.norm.logpdf(z, mean, jnp.exp(log_var / 2)).sum(axis=-1)
