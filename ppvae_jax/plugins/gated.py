"""Our plugin: a PluginVAE, and beside it a gate that tells whether a latent meets the condition."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict
from optax.losses import sigmoid_binary_cross_entropy as cross_entropy

from ppvae_jax import tuning
from ppvae_jax.plugins import loss
from ppvae_jax.plugins.plugin import State
from ppvae_jax.plugins.vae import MLP, PluginVAE


class GatedVAE(PluginVAE):
    """A PluginVAE with a gate: a small classifier of the backbone's latents."""

    def setup(self) -> None:
        super().setup()
        self.gate = MLP((32, 1))

    def __call__(self, v_BxZ: jax.Array) -> jax.Array:
        """Runs every layer once, which is what `init` needs."""
        return self.score(super().__call__(v_BxZ))

    def score(self, v: jax.Array) -> jax.Array:
        """The log-odds [...] that latents [..., Z] meet the condition."""
        return self.gate(v)[..., 0]


@dataclasses.dataclass(frozen=True)
class GatedTrainer:
    """Our `Trainer`, with the settings of `config.ours`."""

    module: GatedVAE
    steps: int
    batch_size: int
    learning_rate: float
    gate_noise: float  # The standard deviation of the noise on what the gate learns from.
    self_training: float  # The weight of its own verdicts, which rises to this from 0.
    candidates: int  # Drawn for each negative. The one that the gate scores highest is used.

    @classmethod
    def of(cls, settings: ConfigDict, global_size: int, rivals: int) -> "GatedTrainer":
        return cls(
            GatedVAE(global_size, settings.latent_size),
            settings.steps,
            settings.batch_size,
            settings.learning_rate,
            gate_noise=settings.gate_noise / sharpness(rivals),
            self_training=settings.self_training,
            candidates=min(1 + rivals // tuning.RIVALS_PER_CANDIDATE, tuning.MOST_CANDIDATES),
        )

    @property
    def optimizer(self) -> optax.GradientTransformation:
        return optax.adam(optax.linear_schedule(self.learning_rate, 0, self.steps))

    def step(
        self, latents_NxZ: jax.Array, pool_PxZ: jax.Array, state: State
    ) -> tuple[State, dict[str, jax.Array]]:
        """Equation 3 for the PluginVAE, and `gate_loss` for the gate. They share no weights."""
        spec, batch = state.spec, self.batch_size
        key = jax.random.fold_in(spec.key, state.step)
        positives_key, negatives_key, pool_key, noise_key, z_key = jax.random.split(key, 5)
        positive_BxZ = latents_NxZ[spec.positives(positives_key, batch)]
        drawn_MxZ = latents_NxZ[spec.negatives(negatives_key, self.candidates * batch)]
        negative_BxZ = hardest(self.module.bind(state.params), drawn_MxZ, batch)
        unlabelled_BxZ = jax.random.choice(pool_key, pool_PxZ, (batch,))
        noise_BxZ = self.gate_noise * jax.random.normal(noise_key, positive_BxZ.shape)

        def objective(params: Any) -> tuple[jax.Array, dict[str, jax.Array]]:
            plugin = self.module.bind(params)
            fit = loss.fit(plugin, positive_BxZ, z_key)
            gate = gate_loss(
                plugin,
                (positive_BxZ, negative_BxZ, unlabelled_BxZ),
                noise_BxZ,
                negative_share=jnp.where(spec.gamma > 0, tuning.NEGATIVE_SHARE, 0),
                self_training=self.self_training * state.step / self.steps,
            )
            value = loss.single_loss(fit, loss.beta_at(state.step, spec.beta, self.steps)) + gate
            return value, {"loss": value, "gate": gate, "error": fit.error, "kl": fit.kl}

        grads, metrics = jax.grad(objective, has_aux=True)(state.params)
        return state.updated(grads, self.optimizer), metrics


def hardest(plugin: GatedVAE, drawn_MxZ: jax.Array, batch: int) -> jax.Array:
    """Hard negatives [batch, Z]: of each K = M / batch, the one that fools the gate most.

    Of many rival conditions, only a few are near enough to teach it much.
    """
    if len(drawn_MxZ) == batch:
        return drawn_MxZ
    drawn_BxKxZ = drawn_MxZ.reshape(batch, -1, drawn_MxZ.shape[1])
    return drawn_BxKxZ[jnp.arange(batch), plugin.score(drawn_BxKxZ).argmax(axis=1)]


def gate_loss(
    plugin: GatedVAE,
    batches: tuple[jax.Array, jax.Array, jax.Array],
    noise_BxZ: jax.Array,
    negative_share: jax.Array,
    self_training: jax.Array,
) -> jax.Array:
    """Cross-entropy on batches of positive, negative and unlabelled latents, seen through noise.

    Unlabelled latents stand in for negatives, so the gate needs none. They also teach it: through
    the noise, it must repeat and sharpen its own verdict on each, which moves its boundary to
    where few sentences lie.
    """
    positive_B, negative_B, unlabelled_B = plugin.score(jnp.stack(batches) + noise_BxZ)
    verdict_B = jax.lax.stop_gradient(jax.nn.sigmoid(2 * plugin.score(batches[2])))
    return jnp.mean(
        cross_entropy(positive_B, 1)
        + negative_share * cross_entropy(negative_B, 0)
        + (1 - negative_share) * cross_entropy(unlabelled_B, 0)
        + self_training * cross_entropy(unlabelled_B, verdict_B)
    )


def sharpness(rivals: int) -> float:
    """How much longer a plugin's latent, and less noisy its gate, must be. 1 for up to two rivals.

    To pick one condition out of many takes more bits.
    """
    return math.sqrt(math.log2(min(max(rivals, 2), tuning.MOST_RIVALS)))
