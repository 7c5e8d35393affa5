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


def blur(key: jax.Array, z: jax.Array, share: float) -> jax.Array:
    """Replaces a share of the latents [..., Z] by what can be guessed of them through noise.

    Such a guess is shorter the less it knows. So the decoder learns to take a full-length latent
    at its word, and a short one, such as a plugin's, as a hint: it fills in the rest as a language
    model does. The encoder learns to spend its variance on what says most about a sentence.
    """
    if not share:
        return z
    level_key, noise_key = jax.random.split(key)
    kept = jnp.minimum(1, jax.random.uniform(level_key, (*z.shape[:-1], 1)) / share) ** 2
    return kept * z + jnp.sqrt(kept * (1 - kept)) * jax.random.normal(noise_key, z.shape)
