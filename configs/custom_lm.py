"""`custom.py` on SmolLM2, adapted to a small English table.

python -m ppvae_jax.main --config=configs/custom_lm.py --config.data.file=FILE

Set `backbone.steps` to about a third of the number of training rows, which is five passes.
`backbone.base.decoder` names another Llama, Qwen2, Qwen3 or GPT-2.
"""

import pathlib

from ml_collections import ConfigDict

from ppvae_jax.config import load, use_language_model


def get_config() -> ConfigDict:
    config = load(pathlib.Path(__file__).with_name("custom.py"))
    use_language_model(config)
    config.backbone.update(max_tokens=48, steps=500)
    return config
