"""The recipe that made the shipped Yelp backbone, then plugins from the paper's examples.

python -m ppvae_jax.main --config=configs/yelp_scratch.py [--config.data.dir=DIR]

docs/results.md has the scores to expect.
"""

from ml_collections import ConfigDict

from ppvae_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    # The corpus's phrases keep a hot decoder to sound text, so the latent needs little noise.
    config.ours.sampling.update(phrase_bonus=4.0, temperature=1.25, scale=0.35, noise=0.2)
    return config
