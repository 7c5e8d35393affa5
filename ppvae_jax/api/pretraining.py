"""`ppvae_jax.pretrain`."""

import math
import os
from collections.abc import Iterable

from ppvae_jax.api.arguments import check_seed, listed
from ppvae_jax.api.model import Model
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import files
from ppvae_jax.storage import parts
from ppvae_jax.storage.store import Store
from ppvae_jax.training import pretraining


def pretrain(
    texts: Iterable[str],
    path: str | os.PathLike[str],
    *,
    backbone: str | None = None,
    minutes: float = 15.0,
    steps: int | None = None,
    seed: int = 0,
    drop_long: bool = False,
    force: bool = False,
) -> Model:
    """Trains a backbone on your own texts. If it is cut off, the same call goes on with it.

    Args:
      texts: Short texts of one kind. They need no labels.
      path: A new folder on a disk, for the model.
      backbone: "lm" to adapt a published English model, or "scratch". By default the texts decide.
      minutes: The time to size the model and its training for.
      steps: Train for so many steps instead, however long they take.
      seed: Of the weights and the order of the texts.
      drop_long: Leave out a text that is over the length limit, instead of splitting it.
      force: Replace a model that is at `path`, with its conditions.

    Returns:
      The saved model, which has no conditions yet.

    Example:
      model = ppvae.pretrain(ppvae.read_table("intents.csv").texts, "bank", minutes=10)
    """
    if files.is_bucket(path):
        raise UserError(f"Cannot pretrain into {path}. Name a folder on a disk, and copy it there.")
    place = parts.place_for(path)
    if Store.exists(place) and not force:
        raise UserError(f"{path} is a model. Name a new folder, or pass --force to replace it.")
    if not (0 < minutes < math.inf and (steps is None or steps > 0)):
        raise UserError("minutes and steps must be above 0.")
    check_seed(seed)
    pretraining.pretrain(listed(texts), place, backbone, minutes, steps, seed, drop_long, force)
    return Model(place)
