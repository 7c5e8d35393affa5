"""The main job: five plugins on the shipped Yelp backbone, from the shipped examples.

python -m ppvae_jax.main --config=configs/yelp.py

It needs no download.
"""

from ml_collections import ConfigDict

from ppvae_jax.config import defaults


def get_config() -> ConfigDict:
    config = defaults()
    config.backbone.restore = "yelp"
    config.data.examples = "shipped"
    return config
