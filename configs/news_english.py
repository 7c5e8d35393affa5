"""Topic on the backbone `english`, beside the bare prompt.

python -m ppvae_jax.main --config=configs/news_english.py [--config.english.decoder=NAME]

It downloads two published models, once.
"""

import pathlib

from ml_collections import ConfigDict

from ppvae_jax.config import load


def get_config() -> ConfigDict:
    config = load(pathlib.Path(__file__).with_name("news.py"))
    english = load(pathlib.Path(__file__).with_name("yelp_english.py"))
    config.update(methods=english.methods, samples=english.samples)
    config.backbone.restore, config.ours = "english", english.ours
    # Headlines open with names, which a high temperature garbles, and are varied even so.
    config.ours.sampling.update(opening_heat=0.0, min_p=0.07, strictness=0.25)
    return config
