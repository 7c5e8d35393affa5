"""The useful arithmetic of pretraining, counted from the shapes."""

from collections.abc import Sequence

from ml_collections import ConfigDict

from ppvae_jax.backbone.scratch.modules import PretrainVAE


def pretraining(vae: PretrainVAE, loss: ConfigDict, lengths: Sequence[int]) -> int:
    """FLOPs of the autoencoder's matmuls, forward and backward, on sentences of so many tokens.

    Work that is done but teaches nothing does not count: padding, empty slots, masked attention.
    Nor do the optimizer and the critic.
    """
    width, latent, units = vae.width, vae.latent_size, vae.gru_units
    words = min(loss.softmax_samples or vae.vocab_size, vae.vocab_size)

    token = 2 * 3 * units * (width + units)  # Two directions, three gates.
    pair = 0  # A token and one that it attends to: a score, then a value.
    hint, stream = latent if vae.concat_latent else width, width
    for _ in range(vae.layers):
        stream += hint if vae.concat_latent else 0
        attention = 3 * stream * stream if vae.authors_layers else 4 * stream * width
        mlp = 2 * stream * vae.mlp_width or stream * stream
        token += latent * hint + attention + mlp
        pair += 2 * (stream if vae.authors_layers else width)
    token += stream * width if vae.concat_latent else 0
    token += width * words

    sentence = 2 * (2 * units) * latent  # The mean and the log-variance.

    products = sum(sentence + n * token + n * (n + 1) // 2 * pair for n in lengths)
    return 2 * 3 * products  # Multiply and add; once forward and twice backward.
