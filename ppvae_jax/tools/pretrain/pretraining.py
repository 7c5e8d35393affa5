"""`ppvae_jax.pretrain`."""

import math
import os
from collections.abc import Iterable

from ppvae_jax import arguments
from ppvae_jax.errors import UserError, check_types
from ppvae_jax.model import Model, load
from ppvae_jax.runtime import files
from ppvae_jax.storage import parts
from ppvae_jax.storage.store import Store
from ppvae_jax.tools.pretrain import training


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
    encoder: str | None = None,
    decoder: str | None = None,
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
      encoder: For "lm", another sentence encoder of the BERT kind, by its Hub name or folder.
      decoder: For "lm", another Llama, Qwen2, Qwen3 or GPT-2, likewise.

    Returns:
      The saved model, which has no conditions yet.

    Example:
      model = ppvae.pretrain(ppvae.read_table("intents.csv").texts, "bank", minutes=10)
    """
    given = arguments.listed("texts", texts)
    check_types(str | None, backbone=backbone, encoder=encoder, decoder=decoder)
    arguments.check_range("steps", 1 if steps is None else steps, 1, math.inf, whole=True)
    arguments.check_flags(drop_long=drop_long, force=force)
    arguments.check_seed(seed)
    minutes = arguments.positive("minutes", minutes)
    if files.is_bucket(arguments.path("path", path)):
        raise UserError(f"Cannot pretrain into {path}. Name a folder on a disk, and copy it there.")
    place = parts.place_for(path)
    if Store.exists(place) and not force:
        raise UserError(f"{path} is a model. Name a new folder, or pass --force to replace it.")
    base = {role: name for role, name in dict(encoder=encoder, decoder=decoder).items() if name}
    if base and backbone == "scratch":
        raise UserError("scratch uses no published model. Leave out encoder and decoder.")
    kind = "lm" if base and not backbone else backbone
    training.pretrain(given, place, kind, base, minutes, steps, seed, drop_long, force)
    return load(place)
