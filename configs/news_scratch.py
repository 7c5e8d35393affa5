"""The recipe that made the shipped news backbone, then plugins from the paper's examples.

python -m ppvae_jax.main --config=configs/news_scratch.py [--config.data.dir=DIR]

docs/results.md has the scores to expect.
"""

from ml_collections import ConfigDict

from ppvae_jax.config import defaults, task


def get_config() -> ConfigDict:
    config = defaults()
    config.data.name = "news"
    config.tasks = {"topic": task(("business", "entertainment", "health"), gamma=0.05)}
    config.backbone.update(vocab_size=10_000, max_tokens=27)
    config.ours.sampling.update(phrase_bonus=5.0, scale=0.85, noise=0.2)
    config.judge.vocab_size = 20_000
    return config
