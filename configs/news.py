"""Three topic plugins on the shipped news backbone, from the shipped examples.

python -m ppvae_jax.main --config=configs/news.py

It needs no download.
"""

import pathlib

from ml_collections import ConfigDict

from ppvae_jax.config import defaults, load


def get_config() -> ConfigDict:
    config = load(pathlib.Path(__file__).with_name("news_scratch.py"))
    config.backbone.restore = "news"
    config.ours = defaults().ours  # So that the model's own values hold.
    config.data.examples = "shipped"
    return config
