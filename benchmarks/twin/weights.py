"""Our parameters as the twin's state dicts."""

import re
from typing import Any

import numpy as np
import torch
from flax.traverse_util import flatten_dict


def of_module(params: Any) -> dict[str, torch.Tensor]:
    """For layers that the twin names as Flax does: `Dense_0/kernel` becomes `dense.0.weight`."""
    state = {}
    for path, array in flatten_dict(params["params"], sep=".").items():
        name = re.sub(r"_(\d+)", r".\1", re.sub(r"(kernel|scale)$", "weight", path.lower()))
        state[name] = torch.tensor(np.asarray(array.T if path.endswith("kernel") else array))
    return state


def of_backbone(params: Any) -> dict[str, torch.Tensor]:
    state = of_module(params)
    for direction, suffix in (("forward", "l0"), ("backward", "l0_reverse")):
        bias = state.pop(f"encoder.{direction}.input.bias")
        state[f"encoder.gru.weight_ih_{suffix}"] = state.pop(f"encoder.{direction}.input.weight")
        state[f"encoder.gru.weight_hh_{suffix}"] = state.pop(f"encoder.{direction}.weight")
        state[f"encoder.gru.bias_ih_{suffix}"] = bias
        state[f"encoder.gru.bias_hh_{suffix}"] = torch.zeros_like(bias)  # Ours has just one bias.
    for name in [name for name in state if name.endswith("query.weight")]:
        parts = [state.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        state[name.replace("query", "qkv")] = torch.cat(parts)
    return state
