"""Yelp with the paper's own backbone and plugins. Meant for an accelerator.

python -m ppvae_jax.main --config=configs/yelp_paper.py [--config.data.dir=DIR]
"""

from ml_collections import ConfigDict

from ppvae_jax.config import defaults, use_paper_recipe


def get_config() -> ConfigDict:
    config = defaults()
    use_paper_recipe(config, critic_weight=20.0, words=8_900)
    return config
