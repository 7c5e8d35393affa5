"""PluginVAE (section 5.3): between one condition's latents z_c and the backbone's latents v."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np


class MLP(nn.Module):
    """Dense layers with a LeakyReLU between each two."""

    sizes: tuple[int, ...]

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for size in self.sizes[:-1]:
            x = nn.leaky_relu(nn.Dense(size)(x), negative_slope=0.3)
        return nn.Dense(self.sizes[-1])(x)


class PluginVAE(nn.Module):
    global_size: int  # The paper's d_g.
    latent_size: int  # The paper's d_c.

    def setup(self) -> None:
        self.encoder = MLP((64, 32, 2 * self.latent_size))
        self.decoder = MLP((32, 64, self.global_size))

    def __call__(self, v_BxG: jax.Array) -> jax.Array:
        return self.decode(self.encode(v_BxG)[0])

    def encode(self, v_BxG: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The mean and log-variance of q(z_c|v), both [B, C]."""
        mean_BxC, log_var_BxC = jnp.split(self.encoder(v_BxG), 2, axis=-1)
        return mean_BxC, log_var_BxC

    def decode(self, z_BxC: jax.Array) -> jax.Array:
        return self.decoder(z_BxC)

    def sample(self, key: jax.Array, count: int) -> jax.Array:
        """Equation 6: draws z_c from the prior and maps it to the backbone's space, [count, G]."""
        return self.decode(jax.random.normal(key, (count, self.latent_size)))


@dataclasses.dataclass(frozen=True, eq=False)
class Plugin:
    """A trained PluginVAE."""

    module: PluginVAE
    params: Any

    def sample(self, key: jax.Array, count: int) -> np.ndarray:
        """Latents [count, G] that meet the condition."""
        return np.asarray(_sample(self.module, self.params, key, count))


@functools.partial(jax.jit, static_argnames=("module", "count"))
def _sample(module: PluginVAE, params: Any, key: jax.Array, count: int) -> jax.Array:
    return module.bind(params).sample(key, count)
