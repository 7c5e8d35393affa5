"""`ppvae_jax.augment`."""

import contextlib
import dataclasses
import math
import os
import tempfile
import time
from collections.abc import Iterable, Mapping

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.api.arguments import check_seed, listed
from ppvae_jax.api.model import Model
from ppvae_jax.api.pretraining import pretrain
from ppvae_jax.data import hashes
from ppvae_jax.data.words import sentence_of
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import usefulness
from ppvae_jax.generation.augmenting import new_rows
from ppvae_jax.runtime import console, files
from ppvae_jax.storage.store import Store
from ppvae_jax.training import language, plugging

MAX_ROWS = 1_000_000  # New ones, in all.
_MINUTES = 20.0


@dataclasses.dataclass(frozen=True)
class Augmented:
    """What `augment` made.

    Attributes:
      texts: The new texts, by label. A label may have fewer than were asked for.
      usefulness: Whether they help a classifier. None with one label, or too few rows to hold out.
    """

    texts: dict[str, list[str]]
    usefulness: usefulness.Usefulness | None


def augment(
    examples: Mapping[str, Iterable[str]],
    per_label: int,
    *,
    unlabelled: Iterable[str] = (),
    model: Model | None = None,
    backbone: str | None = None,
    minutes: float | None = None,
    seed: int = 0,
    workdir: str | os.PathLike[str] | None = None,
) -> Augmented:
    """Writes new texts for each label of a small table."""
    start = time.monotonic()
    groups = {label: listed(texts) for label, texts in examples.items()}
    distinct, extra = plugging.usable(groups), listed(unlabelled)
    if not (isinstance(per_label, int | np.integer) and 0 < per_label * len(groups) <= MAX_ROWS):
        raise UserError(f"Ask for 1 row a label or more, and for at most {MAX_ROWS:,} in all.")
    if not (minutes is None or 0 < minutes < math.inf):
        raise UserError("minutes must be above 0.")
    check_seed(seed)
    if model and backbone:
        raise UserError("A given model is not trained further. Leave out backbone.")
    inputs = [*usefulness.flat(groups)[0], *extra]
    known, held_out = usefulness.split(distinct, seed)
    hidden = set(map(sentence_of, usefulness.flat(held_out)[0]))
    extra = [text for text in extra if sentence_of(text) not in hidden]
    if model is None:
        texts = [t for t in usefulness.flat(known)[0] if sentence_of(t) not in hidden] + extra
        budget = tuning.TRAINING_SHARE * (minutes or _MINUTES)
        model = _backbone(texts, backbone, budget, seed, workdir)
    elif seen := hashes.contains(model._backbone.summary.sentences, hidden).sum():
        console.note(f"Warning: the backbone learned from {seen:,} of the held-out rows.")

    deadline = start + 0.9 * 60 * minutes if minutes else math.inf
    plugins, claimed = plugging.self_train(model._backbone, known, extra, seed)
    new = new_rows(model._backbone, plugins, claimed, inputs, per_label, seed, deadline)
    return Augmented(new, usefulness.measure(known, new, held_out))


def clear(workdir: str | os.PathLike[str]) -> None:
    """Removes the backbones that `augment` left there, and the folder if it has no more."""
    folder = files.absolute(workdir)
    with contextlib.suppress(OSError):
        for path in folder.glob("backbone-*"):
            path.rmtree()
        folder.rmdir()


def _backbone(
    texts: list[str], kind: str | None, minutes: float, seed: int, workdir: str | os.PathLike | None
) -> Model:
    kind = language.choose(kind, texts, tuning.LM_UNTIL)
    with contextlib.nullcontext(workdir) if workdir else tempfile.TemporaryDirectory() as folder:
        path = files.absolute(folder) / f"backbone-{files.fingerprint(texts, kind, minutes, seed)}"
        if Store.exists(path):
            return Model(path)
        return pretrain(texts, path, backbone=kind, minutes=minutes, seed=seed)
