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
    # For 200 examples: prompts that range over all of them, and a stricter gate.
    config.ours.update(steps=600, gate_noise=1.5)
    config.ours.sampling.update(noise=5.0, strictness=0.3, margin_share=1.0)
    # Varied openings, which are then finished with care.
    config.ours.sampling.update(opening_heat=0.5, min_p=0.04)
    return config
