"""The news rows of the paper's Table 2, on the shipped backbone.

python -m ppvae_jax.main --config=configs/news_tables.py [--config.data.dir=DIR]

docs/results.md and docs/paper.md have the scores to expect.
"""

import pathlib

from ml_collections import ConfigDict

from ppvae_jax.config import PLUGIN_METHODS, SEMI_SUPERVISED, load


def get_config() -> ConfigDict:
    config = load(pathlib.Path(__file__).with_name("news.py"))
    config.update(methods=(*PLUGIN_METHODS, *SEMI_SUPERVISED), repeats=3)
    config.data.examples = "drawn"
    return config
