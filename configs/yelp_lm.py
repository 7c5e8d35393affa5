"""Sentiment on SmolLM2, adapted to a sample of Yelp, with plugins from the paper's examples.

python -m ppvae_jax.main --config=configs/yelp_lm.py [--config.data.dir=DIR]

It downloads two published models, once. docs/results.md has the scores to expect.
"""

from ml_collections import ConfigDict

from ppvae_jax.config import defaults, use_language_model


def get_config() -> ConfigDict:
    config = defaults()
    config.update(methods=("ours",), samples=300)
    del config.tasks.length  # MiniLM's embedding hardly shows it.
    use_language_model(config)
    config.backbone.update(max_tokens=23, steps=500)
    return config
