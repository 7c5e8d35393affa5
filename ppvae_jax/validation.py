"""Refuses a config that cannot work, before anything is trained."""

import collections
import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict

from ppvae_jax.config import METHODS, SEMI_SUPERVISED
from ppvae_jax.errors import CONTROL, UserError

# A whole number is a count, and must be above 0. Any other is a weight, which 0 turns off.
_MAY_BE_ZERO = "seed", "gamma", "softmax_samples", "mlp_width"  # The exceptions, by a key's end.
_NEVER_ZERO = "learning_rate", "scale", "critic_p"
_BELOW = {"seed": 2**31, "word_mask": 1, "blur_share": 1, "strictness": 1, "warmup": 1, "min_p": 1}
_COUNTS = {"max_tokens": 1_024, "layers": 1_000, "drafts": 1_000}  # Each stays below its limit.
_MOST_CLASSES = 100
_CHOICES = {
    "precision": ("auto", "float32", "bfloat16"),
    "optimizer": ("muon", "adam"),
    "objective": ("capped", "uncapped", "printed", "single"),
}


def validate(config: ConfigDict) -> None:
    """Raises a UserError that names the first key at fault."""
    for problems in (
        _values(config),
        _methods(config),
        _data(config.data),
        _model(config.backbone.model),
        _tasks(config),
        _sweep(config),
    ):
        if problem := next(problems, None):
            raise UserError(f"config.{problem}.")


def check_stored(settings: Mapping[str, Any]) -> None:
    """Raises an error unless a model folder's settings are finite, and its counts within limits."""
    for name, value in settings.items():
        if name in _COUNTS and operator.index(value) not in range(1, _COUNTS[name]):
            raise ValueError(f"{name} is {value}.")
        if not math.isfinite(value):
            raise ValueError(f"{name} is not finite.")


def _values(config: ConfigDict, prefix: str = "") -> Iterator[str]:
    for name, value in config.items():
        key = prefix + name
        if isinstance(value, ConfigDict):
            yield from _values(value, key + ".")
        elif name == "objective" and ":" in value:  # A function of the user's.
            continue
        elif name in _CHOICES and value not in _CHOICES[name]:
            yield f"{key} is {value!r}, but must be one of {', '.join(_CHOICES[name])}"
        elif isinstance(value, int | float) and not isinstance(value, bool):
            is_weight = isinstance(value, float) and not key.endswith(_NEVER_ZERO)
            may_be_zero = is_weight or key.endswith(_MAY_BE_ZERO)
            if not (value > 0 or (value == 0 and may_be_zero)):
                yield f"{key} is {value}, but must be {'at least' if may_be_zero else 'above'} 0"
            if value >= (limit := (_BELOW | _COUNTS).get(name, math.inf)):
                yield f"{key} is {value}, but must be below {limit}"
        elif value == "":
            yield f"{key} is empty"


def _methods(config: ConfigDict) -> Iterator[str]:
    known = *METHODS, "prompt"
    if not _distinct_names(config.methods) or not set(config.methods) <= set(known):
        yield f"methods is {config.methods!r}, but must be a tuple of some of {known}"
    for method in set(config.methods).intersection(SEMI_SUPERVISED):
        for name, task in config.tasks.items():
            if len(task.conditions) < 2:
                yield f"tasks.{name} has one condition, but {method} needs two to tell apart"
            if method == "s-vae" and len(task.conditions) > _MOST_CLASSES:
                yield (
                    f"tasks.{name} has {len(task.conditions)} conditions, but s-vae decodes each "
                    f"sentence once for each, and takes at most {_MOST_CLASSES}"
                )


def _data(data: ConfigDict) -> Iterator[str]:
    if data.name == "custom" and not data.file:
        yield "data.file is unset. Name a table of texts and labels with --config.data.file=FILE"
    if data.file and data.name != "custom":
        yield f"data.file is for configs/custom.py, but data.name is {data.name!r}"


def _model(model: ConfigDict) -> Iterator[str]:
    if "width" not in model:  # A pretrained model has its own.
        return
    if model.width % model.heads:
        yield f"backbone.model.heads is {model.heads}, but must divide the width, {model.width}"
    if model.authors_layers and model.concat_latent and model.latent_size % model.heads:
        yield f"backbone.model.heads is {model.heads}, but must divide the latent's size too"
    for name in ("width", "latent_size"):
        if model[name] % 2:
            yield f"backbone.model.{name} is {model[name]}, but must be even"


def _tasks(config: ConfigDict) -> Iterator[str]:
    if not (config.tasks or config.data.file):
        yield "tasks is empty"
    for name, task in config.tasks.items():
        conditions, limits = task.conditions, task.word_limits
        if not _distinct_names(conditions):
            yield f"tasks.{name}.conditions is {conditions!r}, but must be distinct names"
        rising = all(isinstance(n, int) for n in limits) and list(limits) == sorted(set(limits))
        if limits and not (rising and len(limits) == len(conditions) - 1):
            yield f"tasks.{name}.word_limits must be rising counts, one fewer than the conditions"
    uses = collections.Counter(c for task in config.tasks.values() for c in task.conditions)
    for condition, count in uses.items():
        if count > 1:
            yield f"tasks has {condition!r} in {count} tasks, but a condition belongs to one"


def _sweep(config: ConfigDict) -> Iterator[str]:
    sweep, conditions = config.sweep, [c for task in config.tasks.values() for c in task.conditions]
    for name in ("beta", "gamma"):
        values = sweep[name]
        if not all(isinstance(value, int | float) and 0 <= value < math.inf for value in values):
            yield f"sweep.{name} is {values!r}, but must be a tuple of numbers from 0 up"
    if (sweep.beta or sweep.gamma) and conditions and sweep.condition not in conditions:
        yield f"sweep.condition is {sweep.condition!r}, but must be one of {', '.join(conditions)}"
    if sweep.gamma and (sweep.condition,) in [task.conditions for task in config.tasks.values()]:
        yield f"sweep.gamma weighs negatives, but {sweep.condition} is alone in its task"


def _distinct_names(names: Any) -> bool:
    plain = all(isinstance(n, str) and n and not CONTROL.search(n) for n in names)
    return plain and 0 < len(names) == len(set(names))
