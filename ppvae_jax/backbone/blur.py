"""The last stage of our recipe: teaching the decoder to finish a sentence from a vague latent.

A plugin lets only a few nats through, and returns the mean of all the latents that fit them. A
decoder that has only seen exact latents takes that mean at its word, and writes a muddle. One that
has seen such means learns that a short latent is a hint, and fills in the rest as a language model.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax import gaussian
from ppvae_jax.backbone import loss
from ppvae_jax.backbone.modules import PretrainVAE
from ppvae_jax.backbone.optimizer import make_optimizer
from ppvae_jax.backbone.softmax import Candidates
from ppvae_jax.data.batches import Rows
from ppvae_jax.data.packing import Layout
from ppvae_jax.runtime.job import Job


def blur(key: jax.Array, mean: jax.Array, log_var: jax.Array, share: float) -> jax.Array:
    """Samples latents [..., Z] from their posteriors, a share of them on only part of the evidence.

    What the encoder is surest of, such as the length, fades last. What fades also shrinks, as a
    mean does. The power sets how literally the decoder will take a short latent: a higher one
    gives more variety and less fluency.
    """
    z_key, evidence_key, noise_key = jax.random.split(key, 3)
    evidence = jnp.minimum(1, jax.random.uniform(evidence_key, (*mean.shape[:-1], 1)) / share) ** 2
    kept = evidence / (evidence + (1 - evidence) * jnp.exp(log_var))
    z, noise = gaussian.sample(z_key, mean, log_var), jax.random.normal(noise_key, mean.shape)
    return kept**1.5 * (jnp.sqrt(kept) * z + jnp.sqrt(jnp.maximum(1 - kept, 0)) * noise)


def with_decoder(params: Any, decoder: Any) -> Any:
    return {"params": {**params["params"], "decoder": decoder}}


def blur_job(vae: PretrainVAE, params: Any, rows: Rows, settings: ConfigDict) -> Job:
    """Trains the decoder alone, so the latent space stays as it is. The state begins with it."""
    seed, steps = settings.seed + 1, settings.blur.steps
    optimizer = make_optimizer(settings.optimizer, settings.learning_rate, steps)

    def init(decoder: Any) -> tuple[Any, ...]:
        return decoder, optimizer.init(decoder), jax.random.PRNGKey(seed)

    def step(params: Any, state: tuple[Any, ...], tokens_RxNxW: jax.Array) -> tuple[Any, Any]:
        (decoder, optimizer_state, key), tokens_RxW = state, tokens_RxNxW[:, 0]
        key, blur_key, softmax_key = jax.random.split(key, 3)
        layout = Layout.of(tokens_RxW, rows.slots)
        posterior = vae.bind(params).encode(tokens_RxW, layout)
        z_RxSxZ = blur(blur_key, *posterior, settings.blur.share)
        candidates = Candidates.draw(softmax_key, vae.vocab_size, settings.loss.softmax_samples)

        def objective(decoder: Any) -> jax.Array:
            tuned = vae.bind(with_decoder(params, decoder))
            nll_RxW = loss.reconstruction(tuned, tokens_RxW, layout, z_RxSxZ, candidates)
            return nll_RxW.mean(where=layout.token_RxW)

        value, grads = jax.value_and_grad(objective)(decoder)
        updates, optimizer_state = optimizer.update(grads, optimizer_state, decoder)
        return (optax.apply_updates(decoder, updates), optimizer_state, key), {"loss": value}

    return Job(
        name="blurred latents",
        init=Partial(init, params["params"]["decoder"]),
        step=Partial(step, params),
        steps=steps,
        log_every=settings.log_every,
        batches=rows.batches(settings.batch_size, seed),
    )
