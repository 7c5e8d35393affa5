"""Controllable text generation with PPVAE (Duan et al., ACL 2020). docs/api.md shows the way in.

The names in `__all__` are the public API. They are imported on first use, since JAX is slow to.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ppvae_jax.data.packing import Layout
    from ppvae_jax.errors import UserError
    from ppvae_jax.experiment.outside import score_samples
    from ppvae_jax.generation.editing import Edit
    from ppvae_jax.generation.scoring import Score
    from ppvae_jax.model import Model, load
    from ppvae_jax.plugins.standalone import Plugins, train_plugins
    from ppvae_jax.tables.read import read_table
    from ppvae_jax.tables.table import Table
    from ppvae_jax.tools.augment.augmented import Augmented
    from ppvae_jax.tools.augment.augmenting import augment
    from ppvae_jax.tools.compare.evaluating import evaluate
    from ppvae_jax.tools.pretrain.pretraining import pretrain
    from ppvae_jax.training.checks import Report

__all__ = [
    "Augmented",
    "Edit",
    "Layout",
    "Model",
    "Plugins",
    "Report",
    "Score",
    "Table",
    "UserError",
    "augment",
    "evaluate",
    "load",
    "pretrain",
    "read_table",
    "score_samples",
    "train_plugins",
]
_HOMES = {
    "augment": "tools.augment.augmenting",
    "Augmented": "tools.augment.augmented",
    "evaluate": "tools.compare.evaluating",
    "Model": "model",
    "load": "model",
    "pretrain": "tools.pretrain.pretraining",
    "Report": "training.checks",
    "Edit": "generation.editing",
    "Score": "generation.scoring",
    "Layout": "data.packing",
    "Table": "tables.table",
    "read_table": "tables.read",
    "UserError": "errors",
    "score_samples": "experiment.outside",
    "Plugins": "plugins.standalone",
    "train_plugins": "plugins.standalone",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
