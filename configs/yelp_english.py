"""Sentiment and length on the backbone `english`, beside the bare prompt.

python -m ppvae_jax.main --config=configs/yelp_english.py [--config.english.decoder=NAME]

It downloads two published models, once.
"""

import pathlib

from ml_collections import ConfigDict

from ppvae_jax.config import load


def get_config() -> ConfigDict:
    config = load(pathlib.Path(__file__).with_name("yelp.py"))
    config.update(methods=("prompt", "ours"), samples=300)
    config.backbone.restore = "english"
    return config
