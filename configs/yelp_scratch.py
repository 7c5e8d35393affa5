"""The recipe that made the shipped Yelp backbone, then plugins from the paper's examples.

python -m ppvae_jax.main --config=configs/yelp_scratch.py [--config.data.dir=DIR]

docs/results.md has the scores to expect.
"""

from ml_collections import ConfigDict

from ppvae_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.ours.sampling.phrase_bonus = 5.0
    return config
