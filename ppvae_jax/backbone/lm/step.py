"""One step of adapting a language model to write a sentence from its latent."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from ppvae_jax.backbone.lm.modules import LanguageVAE
from ppvae_jax.backbone.optimizer import schedule
from ppvae_jax.data.packing import Layout
from ppvae_jax.gaussian import blur
from ppvae_jax.runtime.job import State


@dataclasses.dataclass(frozen=True, eq=False)
class Adapter:
    """The pure functions that train `vae`. `frozen` is its collections but for `params`."""

    vae: LanguageVAE
    config: ConfigDict
    slots: int

    def init(self, frozen: Any, seed: jax.Array) -> State:
        key, init_key = jax.random.split(jax.random.PRNGKey(seed))
        tokens, z = jnp.ones((1, 2), jnp.int32), jnp.zeros((1, 1, self.vae.latent_size))
        inputs = tokens, Layout.of(tokens, 1), z
        _, params = self.vae.apply(
            frozen, *inputs, rngs=init_key, mutable="params", method="predict"
        )
        return State(jnp.int32(0), key, params, self._optimizer().init(params))

    def step(
        self, frozen: Any, latents_NxZ: jax.Array, state: State, rows_Rx2xW: jax.Array
    ) -> tuple[State, dict[str, jax.Array]]:
        """Each row has its tokens, and for each token which of the latents is its sentence's."""
        tokens_RxW, owner_RxW = rows_Rx2xW[:, 0], rows_Rx2xW[:, 1]
        layout = Layout.of(tokens_RxW, self.slots)
        z_RxSxZ = layout.pick(latents_NxZ[owner_RxW], layout.last_RxW)
        key = jax.random.fold_in(state.key, state.step)
        hint_RxSxZ = blur(key, z_RxSxZ, self.config.loss.blur_share)

        def objective(params: Any) -> jax.Array:
            logits_RxWxV = self.vae.bind(frozen | params).predict(tokens_RxW, layout, hint_RxSxZ)
            nll_RxW = optax.softmax_cross_entropy_with_integer_labels(logits_RxWxV, tokens_RxW)
            return nll_RxW.mean(where=layout.token_RxW)

        value, grads = jax.value_and_grad(objective)(state.params)
        return state.updated(grads, self._optimizer()), {"loss": value}

    def _optimizer(self) -> optax.GradientTransformation:
        adam = optax.adam(schedule(self.config.learning_rate, self.config.steps), b2=0.99)
        return optax.chain(optax.clip_by_global_norm(1.0), adam)
