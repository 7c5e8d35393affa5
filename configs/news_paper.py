"""News Titles with the paper's own backbone and plugins. Meant for an accelerator.

python -m ppvae_jax.main --config=configs/news_paper.py [--config.data.dir=DIR]
"""

import pathlib

from ml_collections import ConfigDict

from ppvae_jax.config import load, use_paper_recipe


def get_config() -> ConfigDict:
    config = load(pathlib.Path(__file__).with_name("news_scratch.py"))
    use_paper_recipe(config, critic_weight=15.0, words=10_000)
    return config
