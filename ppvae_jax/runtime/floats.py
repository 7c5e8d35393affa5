"""Large weights are stored in half precision, which halves the file, and used in single."""

from typing import Any

import jax
import numpy as np


def cast(tree: Any, dtype: type) -> Any:
    """Leaves the integers as they are."""
    return jax.tree.map(lambda x: x.astype(dtype) if x.dtype.kind == "f" else x, tree)


def as_stored(tree: Any) -> Any:
    """Rounded, so that a model behaves the same before it is saved and after."""
    return cast(cast(tree, np.float16), np.float32)
