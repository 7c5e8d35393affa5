"""One step of pretraining: the critic's updates, if there is a critic, then the autoencoder's."""

import dataclasses
import functools
import math
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from ppvae_jax.backbone.optimizer import make_optimizer
from ppvae_jax.backbone.scratch import loss
from ppvae_jax.backbone.scratch.modules import Critic, PretrainVAE
from ppvae_jax.data.packing import Layout
from ppvae_jax.runtime import job

_CRITIC_ADAM = optax.adam(5e-4, b1=0.0)  # Section 5.4, whatever trains the autoencoder.


@flax.struct.dataclass
class State(job.State):
    critic_params: Any
    critic_optimizer: optax.OptState


@dataclasses.dataclass(frozen=True, eq=False)
class Pretrainer:
    """The pure functions that pretrain `vae`."""

    vae: PretrainVAE
    config: ConfigDict  # `config.backbone`.
    slots: int  # The most sentences in a packed row.
    sentences: float = math.inf  # In the corpus. The fewer, the more weight decay.

    @property
    def batches_per_step(self) -> int:
        """The autoencoder's batch, and a fresh one for each of the critic's updates."""
        return 1 + (self.config.loss.critic_steps if self.config.loss.critic_weight else 0)

    def init(self, seed: jax.Array) -> State:
        key, vae_key, critic_key = jax.random.split(jax.random.PRNGKey(seed), 3)
        tokens = jnp.ones((1, 2), jnp.int32)
        params = self.vae.init(vae_key, tokens, Layout.of(tokens, self.slots))
        critic = Critic().init(critic_key, jnp.zeros(self.vae.latent_size))
        optimizer = self._optimizer().init(params)
        return State(jnp.int32(0), key, params, optimizer, critic, _CRITIC_ADAM.init(critic))

    def step(self, state: State, tokens_RxNxW: jax.Array) -> tuple[State, dict[str, jax.Array]]:
        """Trains on N = `batches_per_step` batches of R packed rows."""
        key, critic_key = jax.random.split(jax.random.fold_in(state.key, state.step))
        if self.batches_per_step > 1:
            state = self._train_critic(state, tokens_RxNxW[:, 1:], critic_key)
        tokens_RxW = tokens_RxNxW[:, 0]
        layout = Layout.of(tokens_RxW, self.slots)
        critic: Any = functools.partial(Critic().apply, state.critic_params)

        def objective(params: Any) -> tuple[jax.Array, dict[str, jax.Array]]:
            vae = self.vae.bind(params)
            return loss.pretrain_loss(vae, critic, tokens_RxW, layout, key, self.config.loss)

        (value, terms), grads = jax.value_and_grad(objective, has_aux=True)(state.params)
        return state.updated(grads, self._optimizer()), {"loss": value, **terms}

    def _train_critic(self, state: State, tokens_RxNxW: jax.Array, key: jax.Array) -> State:
        vae, config = self.vae.bind(state.params), self.config.loss

        def update(carry: tuple[Any, Any], inputs: tuple[jax.Array, jax.Array]) -> tuple[Any, None]:
            params, optimizer = carry
            tokens_RxW, (z_key, loss_key) = inputs
            layout = Layout.of(tokens_RxW, self.slots)
            z_RxSxZ, _ = loss.posterior(vae, tokens_RxW, layout, z_key, config.word_mask)

            def objective(params: Any) -> jax.Array:
                critic: Any = functools.partial(Critic().apply, params)
                return loss.critic_loss(critic, z_RxSxZ, layout.sentence_RxS, loss_key, config)

            updates, optimizer = _CRITIC_ADAM.update(jax.grad(objective)(params), optimizer)
            return (optax.apply_updates(params, updates), optimizer), None

        inputs = tokens_RxNxW.swapaxes(0, 1), jax.random.split(key, (config.critic_steps, 2))
        carry = state.critic_params, state.critic_optimizer
        (params, optimizer), _ = jax.lax.scan(update, carry, inputs)
        return dataclasses.replace(state, critic_params=params, critic_optimizer=optimizer)

    def _optimizer(self) -> optax.GradientTransformation:
        config, steps_a_pass = self.config, self.sentences / self.config.batch_size
        return make_optimizer(config.optimizer, config.learning_rate, config.steps, steps_a_pass)
