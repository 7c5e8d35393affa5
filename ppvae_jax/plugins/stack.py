"""K trained plugins as one pytree, so that one program can sample from all and ask all gates.

Shapes: N latents of the backbone's size Z.
"""

from collections.abc import Sequence
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np

from ppvae_jax.plugins.gated import GatedVAE
from ppvae_jax.plugins.plugin import Plugin
from ppvae_jax.runtime.mesh import pad_rows


class Stack(flax.struct.PyTreeNode):
    module: GatedVAE = flax.struct.field(pytree_node=False)
    params: Any  # Each array has a first axis of K.
    scale_K: Any
    noise_K: Any
    margin_K: Any
    variety: Any  # It multiplies all that is random.
    rival_KxK: Any  # Whether a plugin's gate must be surer of a latent than another's is.

    @classmethod
    def of(cls, plugins: Sequence[Plugin], variety: float = 1.0) -> "Stack":
        """With no rivals. It has gates if they all do."""
        size = max(plugin.module.latent_size for plugin in plugins)
        parts = ["decoder", "gate"] if all(plugin.gated for plugin in plugins) else ["decoder"]

        def used(plugin: Plugin) -> Any:
            """A plugin with a smaller latent than the others gives the rest no weight."""
            params = jax.tree.map(np.asarray, {p: plugin.params["params"][p] for p in parts})
            first = params["decoder"]["Dense_0"]
            first["kernel"] = pad_rows(first["kernel"], size)
            return {"params": params}

        params = jax.tree.map(lambda *each: np.stack(each), *map(used, plugins))
        values = [(p.sampling.scale, p.sampling.noise, p.sampling.margin) for p in plugins]
        scale_K, noise_K, margin_K = np.array(values, np.float32).T
        module = GatedVAE(plugins[0].module.global_size, size)
        rival_KxK = np.zeros((len(plugins), len(plugins)), bool)
        return cls(module, params, scale_K, noise_K, margin_K, np.float32(variety), rival_KxK)

    @property
    def gated(self) -> bool:
        return "gate" in self.params["params"]

    def sample(self, k: jax.Array, key: jax.Array, count: int) -> jax.Array:
        """Equation 6 for plugin k, times its scale and plus its noise: [count, Z]."""
        key, noise_key = jax.random.split(key)
        plugin = self.module.bind(jax.tree.map(lambda x: x[k], self.params))
        v_NxZ = plugin.sample(key, count, self.variety)
        noise_NxZ = self.variety * jax.random.normal(noise_key, v_NxZ.shape)
        return self.scale_K[k] * v_NxZ + self.noise_K[k] * noise_NxZ

    def scores(self, v_NxZ: jax.Array) -> jax.Array:
        """Each gate's log-odds [K, N] that the latents meet its condition."""
        return jax.vmap(lambda params: self.module.bind(params).score(v_NxZ))(self.params)

    def verdict(self, k_N: jax.Array, v_NxZ: jax.Array) -> jax.Array:
        """By how much [N] each latent's own gate exceeds its margin, and its rivals."""
        score_NxK = self.scores(v_NxZ).T
        rival_N = score_NxK.max(axis=1, where=self.rival_KxK[k_N], initial=-jnp.inf)
        return score_NxK[jnp.arange(len(k_N)), k_N] - jnp.maximum(self.margin_K[k_N], rival_N)
