"""Our plugin: a PluginVAE, and beside it a gate that tells whether a latent meets the condition."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from optax.losses import sigmoid_binary_cross_entropy as cross_entropy

from ppvae_jax.plugins import loss
from ppvae_jax.plugins.module import GatedVAE
from ppvae_jax.plugins.step import Spec, State

_NEGATIVE_SHARE = 0.8  # Of the gate's counter-examples, if it has negatives. The rest are the pool.


@dataclasses.dataclass(frozen=True)
class GatedTrainer:
    """The pure functions that train one plugin of the method `ours`."""

    module: GatedVAE
    steps: int
    batch_size: int
    learning_rate: float
    gate_noise: float
    self_training: float
    candidates: int = 1  # For each negative. The one that the gate likes best is used.

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        return optax.adam(optax.linear_schedule(self.learning_rate, 0, self.steps))

    def init(self, spec: Spec) -> State:
        return State.start(spec, self.module, self._optimizer)

    def step(
        self, latents_NxG: jax.Array, pool_PxG: jax.Array, state: State
    ) -> tuple[State, dict[str, jax.Array]]:
        spec, batch = state.spec, self.batch_size
        keys = jax.random.split(jax.random.fold_in(spec.key, state.step), 5)
        positive_BxG = latents_NxG[spec.positives(keys[0], batch)]
        drawn_NxG = latents_NxG[spec.negatives(keys[1], self.candidates * batch)]
        negative_BxG = hardest(self.module.bind(state.params), drawn_NxG, batch)
        unlabelled_BxG = jax.random.choice(keys[2], pool_PxG, (batch,))
        noise_BxG = self.gate_noise * jax.random.normal(keys[3], positive_BxG.shape)

        def objective(params: Any) -> tuple[jax.Array, dict[str, jax.Array]]:
            plugin = self.module.bind(params)
            fit = loss.fit(plugin, positive_BxG, keys[4])
            gate = gate_loss(
                plugin,
                (positive_BxG, negative_BxG, unlabelled_BxG),
                noise_BxG,
                negative_share=_NEGATIVE_SHARE * (spec.gamma > 0),
                self_training=self.self_training * state.step / self.steps,
            )
            value = loss.single_loss(fit, loss.beta_at(state.step, spec.beta, self.steps)) + gate
            return value, {"loss": value, "gate": gate, **fit._asdict()}

        grads, metrics = jax.grad(objective, has_aux=True)(state.params)
        return state.updated(grads, self._optimizer), metrics


def hardest(plugin: GatedVAE, drawn_NxG: jax.Array, batch: int) -> jax.Array:
    """The best scored of each N / B. Of many rivals, only a few are near enough to teach much."""
    if len(drawn_NxG) == batch:
        return drawn_NxG
    drawn_BxKxG = drawn_NxG.reshape(batch, -1, drawn_NxG.shape[1])
    return drawn_BxKxG[jnp.arange(batch), plugin.score(drawn_BxKxG).argmax(axis=1)]


def gate_loss(
    plugin: GatedVAE,
    batches: tuple[jax.Array, jax.Array, jax.Array],
    noise_BxG: jax.Array,
    negative_share: jax.Array,
    self_training: jax.Array,
) -> jax.Array:
    """Cross-entropy on batches of positive, negative and unlabelled latents, seen through noise.

    Unlabelled latents stand in for negatives, so the gate needs none. They also teach it: through
    the noise, it must repeat and sharpen its own verdict on each, which moves its boundary to
    where few sentences lie.
    """
    positive_B, negative_B, unlabelled_B = plugin.score(jnp.stack(batches) + noise_BxG)
    verdict_B = jax.lax.stop_gradient(jax.nn.sigmoid(2 * plugin.score(batches[2])))
    return jnp.mean(
        cross_entropy(positive_B, 1)
        + negative_share * cross_entropy(negative_B, 0)
        + (1 - negative_share) * cross_entropy(unlabelled_B, 0)
        + self_training * cross_entropy(unlabelled_B, verdict_B)
    )
