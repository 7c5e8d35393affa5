"""The Yelp rows of the paper's Tables 2, 5 and 6, on the shipped backbone: every method and sweep.

python -m ppvae_jax.main --config=configs/yelp_tables.py [--config.data.dir=DIR]

docs/results.md and docs/paper.md have the scores to expect.
"""

import pathlib

from ml_collections import ConfigDict

from ppvae_jax.config import METHODS, load


def get_config() -> ConfigDict:
    config = load(pathlib.Path(__file__).with_name("yelp.py"))
    config.update(methods=METHODS, repeats=3)
    config.data.examples = "drawn"
    config.sweep.update(beta=(0, 2, 5, 10), gamma=(0, 0.03, 0.1, 0.3))
    return config
