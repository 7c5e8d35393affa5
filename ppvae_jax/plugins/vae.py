"""The paper's plugin: a PluginVAE (section 5.3), and how it is trained.

It maps between one condition's latents z_c, of size C, and the backbone's latents v, of size Z.
"""

import dataclasses
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from ml_collections import ConfigDict

from ppvae_jax.plugins import loss
from ppvae_jax.plugins.plugin import State


class MLP(nn.Module):
    """Dense layers with a LeakyReLU between each two."""

    sizes: tuple[int, ...]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for size in self.sizes[:-1]:
            x = nn.leaky_relu(nn.Dense(size)(x), negative_slope=0.3)
        return nn.Dense(self.sizes[-1])(x)


class PluginVAE(nn.Module):
    """The paper's enc_c and dec_c, for one condition."""

    global_size: int  # The paper's d_g.
    latent_size: int  # The paper's d_c.

    def setup(self) -> None:
        self.encoder = MLP((64, 32, 2 * self.latent_size))
        self.decoder = MLP((32, 64, self.global_size))

    def __call__(self, v_BxZ: jax.Array) -> jax.Array:
        """Runs every layer once, which is what `init` needs."""
        return self.decode(self.encode(v_BxZ)[0])

    def encode(self, v_BxZ: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The mean and log-variance of q(z_c|v), both [B, C]."""
        mean_BxC, log_var_BxC = jnp.split(self.encoder(v_BxZ), 2, axis=-1)
        return mean_BxC, log_var_BxC

    def decode(self, z_BxC: jax.Array) -> jax.Array:
        """The mean [B, Z] of p(v|z_c)."""
        return self.decoder(z_BxC)

    def sample(self, key: jax.Array, count: int, spread: float = 1.0) -> jax.Array:
        """Equation 6: z'_c = dec_c(z_c), [count, Z], for z_c from the prior times `spread`."""
        return self.decode(spread * jax.random.normal(key, (count, self.latent_size)))


@dataclasses.dataclass(frozen=True)
class VAETrainer:
    """The paper's `Trainer`, with the settings of `config.plugin`."""

    module: PluginVAE
    objective: loss.Objective
    steps: int
    batch_size: int
    learning_rate: float

    @classmethod
    def of(cls, settings: ConfigDict, global_size: int, rivals: int) -> "VAETrainer":
        """A condition's rivals are the other conditions of its task. Only a gate minds them."""
        module = PluginVAE(global_size, settings.latent_size)
        objective = loss.objective(settings.objective)
        return cls(module, objective, settings.steps, settings.batch_size, settings.learning_rate)

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return optax.adam(self.learning_rate, b1=0.5)

    def step(
        self, latents_NxZ: jax.Array, pool_PxZ: jax.Array, state: State
    ) -> tuple[State, dict[str, jax.Array]]:
        """`state.spec` says which of the latents are its examples. The pool's have no label."""
        spec, batch = state.spec, self.batch_size
        key = jax.random.fold_in(spec.key, state.step)
        positives_key, z_key, negatives_key, negative_z_key = jax.random.split(key, 4)
        beta = loss.beta_at(state.step, spec.beta, self.steps)

        def objective(params: Any) -> tuple[jax.Array, dict[str, jax.Array]]:
            plugin = self.module.bind(params)
            positive = loss.fit(plugin, latents_NxZ[spec.positives(positives_key, batch)], z_key)
            negative_BxZ = latents_NxZ[spec.negatives(negatives_key, batch)]
            negative = loss.fit(plugin, negative_BxZ, negative_z_key)  # If unused, XLA drops it.
            value = self.objective(positive, negative, beta, spec.gamma)
            chex.assert_rank(value, 0, custom_message="An objective must return one number.")
            return value, {"loss": value, "error": positive.error, "kl": positive.kl}

        grads, metrics = jax.grad(objective, has_aux=True)(state.params)
        return state.updated(grads, self.optimizer), metrics


def zeros(module: nn.Module, *inputs: Any) -> Any:
    """A module's variables, all 0. Nothing is compiled for them."""
    shapes = jax.eval_shape(module.init, jax.random.key(0), *inputs)
    return jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
