"""The whole experiment on a labelled table of your own. Its labels are the conditions.

python -m ppvae_jax.main --config=configs/custom.py --config.data.file=FILE

docs/running.md says how the rows are split.
"""

from ml_collections import ConfigDict

from ppvae_jax.config import defaults, use_small_backbone


def get_config() -> ConfigDict:
    config = defaults()
    config.update(methods=("ours",), samples=200)
    config.tasks = {}
    config.data.update(name="custom", examples="drawn", max_words=40)
    use_small_backbone(config.backbone)
    config.backbone.update(vocab_size=2_000, max_tokens=48, steps=4_000, eval_every=500)
    config.judge.update(steps=1_000, batch_size=128)
    return config
