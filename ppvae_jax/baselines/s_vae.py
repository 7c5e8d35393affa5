"""S-VAE: the model M2 of Kingma et al. (2014). Equation numbers are theirs, not PPVAE's."""

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from ppvae_jax.baselines.module import Batch, ConditionalVAE, cross_entropy, kl_weight


def loss(
    model: ConditionalVAE, batch: Batch, key: jax.Array, progress: jax.Array, settings: ConfigDict
) -> tuple[jax.Array, dict[str, jax.Array]]:
    """Kingma's Equation 9: the unlabelled bound, the labelled bound, and the classifier's loss.

    `model` is bound to its parameters. Unlike CTRL-GEN's loss, this one ignores `progress`.
    """
    unlabelled, labelled, c_Rx1xK, candidates, _ = batch
    keys = jax.random.split(key, 3)

    # Kingma's Equation 7 sums over the classes. They share their noise, so only c sets them apart.
    v_RxSxZ, _ = model.vae.encode(unlabelled.tokens_RxW, unlabelled.layout)

    def given(c_K: jax.Array) -> tuple[jax.Array, jax.Array]:
        c_RxSxK = jnp.broadcast_to(c_K, (*v_RxSxZ.shape[:2], model.classes))
        q_z = model.posterior(v_RxSxZ, c_RxSxK)
        return model.autoencode(unlabelled, q_z, c_RxSxK, candidates, keys[0])

    nats_RxSxK, kl_RxSxK = jax.vmap(given, out_axes=2)(jnp.eye(model.classes))
    log_q_RxSxK = model.log_q(unlabelled.features_RxSxZ)

    def expected(values_RxSxK: jax.Array) -> jax.Array:
        return unlabelled.mean(jnp.sum(jnp.exp(log_q_RxSxK) * values_RxSxK, axis=-1))

    nats, kl, entropy = expected(nats_RxSxK), expected(kl_RxSxK), expected(-log_q_RxSxK)
    weight = kl_weight(kl, settings.free_nats)

    # Kingma's Equation 6. The prior of c is uniform, and so a constant.
    v_Rx1xZ, _ = model.vae.encode(labelled.tokens_RxW, labelled.layout)
    q_z = model.posterior(v_Rx1xZ, c_Rx1xK)
    nats_Rx1, kl_Rx1 = model.autoencode(labelled, q_z, c_Rx1xK, candidates, keys[1])
    labelled_bound = labelled.mean(nats_Rx1 + weight * kl_Rx1)

    log_q_Rx1xK = model.log_q(labelled.features_RxSxZ, keys[2])
    supervised = labelled.mean(cross_entropy(c_Rx1xK, log_q_Rx1xK))
    unlabelled_bound = nats + weight * kl - entropy
    bounds = unlabelled_bound + settings.labelled_weight * labelled_bound
    terms = {"reconstruction": nats, "kl": kl, "entropy": entropy, "supervised": supervised}
    return bounds + settings.alpha * supervised, terms
