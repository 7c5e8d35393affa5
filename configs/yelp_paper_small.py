"""The paper's objective on Yelp, on a backbone that is small enough for a CPU.

python -m ppvae_jax.main --config=configs/yelp_paper_small.py [--config.data.dir=DIR]

docs/paper.md has the curve and the scores to expect.
"""

import pathlib

from ml_collections import ConfigDict

from ppvae_jax.config import load


def get_config() -> ConfigDict:
    config = load(pathlib.Path(__file__).with_name("yelp_paper.py"))
    backbone = config.backbone
    backbone.model.update(width=64, latent_size=32, gru_units=64, layers=2, heads=4)
    backbone.loss.softmax_samples = 512  # The exact softmax would be most of the arithmetic.
    # The critic's gradient drowns that of reconstruction, so the encoder learns by a slow drift.
    # That goes by the number and the size of the steps, and hardly by the size of a batch.
    backbone.update(learning_rate=4e-3, batch_size=128, steps=60_000)
    backbone.update(log_every=100, eval_every=2_000)
    return config
