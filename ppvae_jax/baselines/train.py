"""Training S-VAE or CTRL-GEN for one task, on the corpus and the task's examples."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax.backbone.scratch.kind import Autoencoder
from ppvae_jax.backbone.scratch.softmax import Candidates
from ppvae_jax.baselines import ctrl_gen, s_vae
from ppvae_jax.baselines.batches import mixed_batches
from ppvae_jax.baselines.module import Batch, ConditionalVAE, Text
from ppvae_jax.baselines.writer import Writer
from ppvae_jax.data.batches import Rows
from ppvae_jax.data.examples import Examples
from ppvae_jax.data.packing import Layout
from ppvae_jax.runtime import loop
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job, State

LOSSES = {"s-vae": s_vae.loss, "ctrl-gen": ctrl_gen.loss}


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """The pure functions that train `module`. Both take the pretrained backbone's parameters."""

    module: ConditionalVAE
    loss: Callable[..., tuple[jax.Array, dict[str, jax.Array]]]
    settings: ConfigDict
    slots: int
    max_tokens: int

    def init(self, pretrained: Any, seed: jax.Array) -> State:
        key, init_key = jax.random.split(jax.random.PRNGKey(seed))
        v, c = jnp.zeros(self.module.vae.latent_size), jnp.zeros(self.module.classes)
        new = self.module.init(init_key, v, c)["params"]
        params = {"params": {**new, "vae": pretrained["params"]}}
        return State(jnp.int32(0), key, params, self._optimizer().init(params))

    def step(self, pretrained: Any, state: State, rows: jax.Array) -> tuple[State, dict[str, Any]]:
        key, softmax_key = jax.random.split(jax.random.fold_in(state.key, state.step))
        batch = self.batch(pretrained, rows, softmax_key)
        progress = state.step / self.settings.steps

        def objective(params: Any) -> tuple[jax.Array, dict[str, jax.Array]]:
            return self.loss(self.module.bind(params), batch, key, progress, self.settings)

        (value, terms), grads = jax.value_and_grad(objective, has_aux=True)(state.params)
        return state.updated(grads, self._optimizer()), {"loss": value, **terms}

    def batch(self, pretrained: Any, rows_Rx2xW: jax.Array, key: jax.Array) -> Batch:
        """From the rows of `mixed_batches`."""
        frozen = self.module.vae.bind(pretrained)

        def features(tokens: jax.Array, layout: Layout) -> jax.Array:
            return frozen.encode(tokens, layout)[0]

        def text(tokens_RxW: jax.Array, slots: int) -> Text:
            layout = Layout.of(tokens_RxW, slots)
            return Text(tokens_RxW, layout, features(tokens_RxW, layout))

        return Batch(
            text(rows_Rx2xW[:, 0, :-1], self.slots),
            text(rows_Rx2xW[:, 1, : self.max_tokens + 1], 1),
            jax.nn.one_hot(rows_Rx2xW[:, 1, -1:], self.module.classes),
            Candidates.draw(key, frozen.vocab_size, self.settings.softmax_samples),
            features,
        )

    def _optimizer(self) -> optax.GradientTransformation:
        def adam(rate: float) -> optax.GradientTransformation:
            return optax.adam(optax.linear_schedule(rate, 0, self.settings.steps))

        def parts(params: Any) -> Any:
            return {"params": {key: "old" if key == "vae" else "new" for key in params["params"]}}

        old, new = adam(self.settings.learning_rate), adam(self.settings.new_learning_rate)
        by_part = optax.partition({"old": old, "new": new}, parts)
        return optax.chain(optax.clip_by_global_norm(1.0), by_part)


def train_conditional(
    job: Job,
    backbone: Autoencoder,
    conditions: Sequence[str],
    latent_size: int,
    context: loop.RunContext,
) -> dict[str, Writer]:
    """Runs a `conditional_job`. Each condition's writer is the one model, with that class as c."""
    params = meshes.to_host(loop.train(job, context).params)
    model = ConditionalVAE(backbone.module, len(conditions), latent_size).bind(params)
    tuned = dataclasses.replace(backbone, params={"params": params["params"]["vae"]})

    def to_latents(c_K: np.ndarray, z_NxC: np.ndarray) -> np.ndarray:
        return np.asarray(model.join(jnp.asarray(z_NxC), jnp.tile(c_K, (len(z_NxC), 1))))

    return {
        name: Writer(tuned, latent_size, functools.partial(to_latents, c_K))
        for name, c_K in zip(conditions, np.eye(len(conditions), dtype=np.float32), strict=True)
    }


def conditional_job(
    method: str,
    backbone: Autoencoder,
    rows: Rows,
    examples: Examples,
    settings: ConfigDict,
    seed: int,
) -> Job:
    """`settings` is the method's part of the config, and the backbone's `softmax_samples`."""
    module = ConditionalVAE(backbone.module, len(examples), settings.latent_size)
    trainer = Trainer(module, LOSSES[method], settings, rows.slots, backbone.max_tokens)
    return Job(
        name=method,
        init=Partial(trainer.init, backbone.params, np.uint32(seed)),
        step=Partial(trainer.step, backbone.params),
        steps=settings.steps,
        log_every=10,
        batches=mixed_batches(backbone, rows, examples, settings.batch_size, seed),
    )
