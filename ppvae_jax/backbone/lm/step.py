"""Adapting a language model to write a sentence from its latent."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax.backbone.optimizer import schedule
from ppvae_jax.data import batches, packing
from ppvae_jax.data.packing import Layout
from ppvae_jax.gaussian import blur
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job, State


def adapting(
    vae: Any, frozen: Any, ids: list[list[int]], latents_NxZ: np.ndarray, settings: ConfigDict
) -> Job:
    """Trains a `LanguageVAE` on N sentences. `frozen` is its collections but for `params`."""
    adam = optax.adam(schedule(settings.learning_rate, settings.steps), b2=0.99)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), adam)
    width, slots = batches.row_shape(ids, settings.max_tokens)
    rows = packing.pack_numbered(dict(enumerate(ids)), width, slots)
    size = max(1, round(settings.batch_size * len(rows) / len(ids)))

    def init(frozen: Any, seed: jax.Array) -> State:
        key, init_key = jax.random.split(jax.random.PRNGKey(seed))
        tokens, z = jnp.ones((1, 2), jnp.int32), jnp.zeros((1, 1, vae.latent_size))
        predict = functools.partial(vae.apply, rngs=init_key, mutable="params", method="predict")
        _, params = predict(frozen, tokens, Layout.of(tokens, 1), z)
        return State(jnp.int32(0), key, params, optimizer.init(params))

    def step(
        frozen: Any, latents_NxZ: jax.Array, state: State, rows_Rx2xW: jax.Array
    ) -> tuple[State, dict[str, jax.Array]]:
        tokens_RxW, number_RxW = rows_Rx2xW[:, 0], rows_Rx2xW[:, 1]
        layout = Layout.of(tokens_RxW, slots)
        z_RxSxZ = layout.pick(latents_NxZ[number_RxW], layout.last_RxW)
        key = jax.random.fold_in(state.key, state.step)
        hint_RxSxZ = blur(key, z_RxSxZ, settings.loss.blur_share)

        def objective(params: Any) -> jax.Array:
            logits_RxWxV = vae.bind(frozen | params).predict(tokens_RxW, layout, hint_RxSxZ)
            nll_RxW = optax.softmax_cross_entropy_with_integer_labels(logits_RxWxV, tokens_RxW)
            return nll_RxW.mean(where=layout.token_RxW)

        value, grads = jax.value_and_grad(objective)(state.params)
        return state.updated(grads, optimizer), {"loss": value}

    return Job(
        name="backbone",
        init=Partial(init, frozen, np.uint32(settings.seed)),
        step=Partial(step, frozen, latents_NxZ),
        steps=settings.steps,
        log_every=settings.log_every,
        batches=batches.from_table(meshes.pad_rows(rows, len(rows) + 1), size, settings.seed),
    )
