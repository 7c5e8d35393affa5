"""Controllable text generation with PPVAE (Duan et al., ACL 2020). docs/api.md shows the way in.

The names in `__all__` are the public API. They are imported on first use, since JAX is slow to.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ppvae_jax.data.packing import Layout as Layout
    from ppvae_jax.errors import UserError as UserError
    from ppvae_jax.experiment.outside import score_samples as score_samples
    from ppvae_jax.generation.editing import Edit as Edit
    from ppvae_jax.generation.scoring import Score as Score
    from ppvae_jax.model import Model as Model
    from ppvae_jax.model import load as load
    from ppvae_jax.plugins.standalone import Plugins as Plugins
    from ppvae_jax.plugins.standalone import train_plugins as train_plugins
    from ppvae_jax.tables.read import read_table as read_table
    from ppvae_jax.tables.table import Table as Table
    from ppvae_jax.tools.augment.augmented import Augmented as Augmented
    from ppvae_jax.tools.augment.augmenting import augment as augment
    from ppvae_jax.tools.compare.evaluating import evaluate as evaluate
    from ppvae_jax.tools.pretrain.pretraining import pretrain as pretrain
    from ppvae_jax.training.checks import Report as Report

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
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
