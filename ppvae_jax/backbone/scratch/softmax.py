"""Cross-entropy against a sample of the vocabulary that the whole batch shares.

Ids run from frequent to rare. They are cut into strata, single words at first and ever wider,
and one word stands in for each stratum. With as many strata as words this is the exact softmax.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Candidates(NamedTuple):
    """C of the vocabulary's V words, one from each stratum."""

    word_C: jax.Array
    log_weight_C: jax.Array  # The log of how many words each candidate stands for.
    stratum_V: jax.Array  # Each word's stratum, and so the candidate that stands for it.

    @classmethod
    def draw(cls, key: jax.Array, vocab_size: int, count: int) -> "Candidates":
        """Draws `count` candidates. A count of 0 means the whole vocabulary."""
        count = min(count or vocab_size, vocab_size)
        # Each stratum has one word. The steep power gives nearly all the rest to the later ones.
        spare = np.linspace(0, 1, count + 1) ** 6 * (vocab_size - count)
        edges = np.arange(count + 1) + np.round(spare).astype(int)
        sizes = np.diff(edges)
        words = jax.random.randint(key, (count,), edges[:-1], edges[1:])
        return cls(words, jnp.log(sizes), jnp.asarray(np.repeat(np.arange(count), sizes)))

    def log_partition(self, products: jax.Array, bias_V: jax.Array) -> jax.Array:
        """Estimates the whole softmax's log-sum-exp [...] from `PretrainVAE.products` [..., C].

        Those are the logits without their bias. It goes in as a weight on their exponentials,
        which spares two passes over the largest array of a training step.
        """
        products_NxC = products.reshape(-1, products.shape[-1])
        peak_N = jax.lax.stop_gradient(products_NxC.max(axis=1))
        weight_C = jnp.exp(bias_V[self.word_C] + self.log_weight_C)
        total_N = jnp.dot(jnp.exp(products_NxC - peak_N[:, None]), weight_C, precision="highest")
        return (peak_N + jnp.log(total_N)).reshape(products.shape[:-1])

    def cross_entropy(
        self, log_partition: jax.Array, logit: jax.Array, word: jax.Array
    ) -> jax.Array:
        """-log p(word), given its logit.

        A word that was drawn counts for its whole stratum, as it does in the partition. One that
        was not is added to the partition, so that p stays under 1.
        """
        stratum = self.stratum_V[word]
        return jnp.where(
            self.word_C[stratum] == word,
            log_partition - logit - self.log_weight_C[stratum],
            jax.nn.softplus(log_partition - logit),
        )
