"""`ppvae_jax.augment`."""

import contextlib
import dataclasses
import itertools
import math
import os
import tempfile
import time
from collections.abc import Iterable, Mapping
from typing import Any

from etils import epath

from ppvae_jax import tuning
from ppvae_jax.api import arguments
from ppvae_jax.api.model import Model, load
from ppvae_jax.api.pretraining import pretrain
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.data import hashes
from ppvae_jax.errors import UserError, check_types
from ppvae_jax.evaluation.usefulness import Usefulness, measure
from ppvae_jax.runtime import console, files
from ppvae_jax.storage import lock, parts
from ppvae_jax.storage.store import Store
from ppvae_jax.training import language, plugging
from ppvae_jax.training.augmenting import Lessons, write

MAX_ROWS = 1_000_000  # New ones, in all.
_MINUTES = 20.0


@dataclasses.dataclass(frozen=True)
class Augmented:
    """What `augment` made.

    Attributes:
      texts: The new texts, by label. A label may have fewer than were asked for.
      usefulness: Whether such texts help a classifier. None with one label, with too few rows to
        hold some out, or if no time was left to try.
    """

    texts: dict[str, list[str]]
    usefulness: Usefulness | None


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
    descriptions: Mapping[str, str] | None = None,
    encoder: str | None = None,
    decoder: str | None = None,
) -> Augmented:
    """Writes new texts for each label of a small table.

    Args:
      examples: Each label's texts. Or a DataFrame with a column of texts and one of labels.
      per_label: How many new texts each label gets.
      unlabelled: More texts of the same kind. Each label also learns from those likeliest its own.
      model: Use this model's backbone.
      backbone: Or "english", which needs no training, or "lm" or "scratch", which learn from the
        texts. By default it is "english" for English text.
      minutes: Stop by then, with the texts that there are.
      seed: Of all that is random.
      workdir: A folder in which a call that was cut off finds its backbone and its texts again.
      descriptions: For "english", what some labels mean. A label with one needs no texts.
      encoder: Another published encoder, by its Hub name or folder,
      decoder: and another decoder.

    Example:
      made = ppvae.augment(ppvae.read_table("intents.csv").by_label(), 50)
      print(made.texts["card_arrival"], made.usefulness)
    """
    start, described = time.monotonic(), arguments.described(descriptions)
    groups = arguments.grouped("examples", examples, also=described)
    labels = {str(label): label for label in groups}  # 0 and "0" are one label.
    described = {labels[str(label)]: text for label, text in described.items()}
    lessons = Lessons(
        plugging.usable(groups, described), described, arguments.listed("unlabelled", unlabelled)
    )
    arguments.check_range("per_label", per_label, 0, math.inf, whole=True)
    if not 0 < per_label * len(groups) <= MAX_ROWS:
        raise UserError(f"Ask for 1 row a label or more, and for at most {MAX_ROWS:,} in all.")
    arguments.check_seed(seed)
    check_types(Model | None, model=model)
    check_types(str | None, backbone=backbone, encoder=encoder, decoder=decoder)
    if model and (backbone or encoder or decoder):
        raise UserError("A given model has its own backbone. Leave out backbone, encoder, decoder.")
    seconds = math.inf if minutes is None else 60 * arguments.positive("minutes", minutes)
    deadline = start + tuning.WRITING_SHARE * seconds
    folder = None if workdir is None else files.absolute(arguments.path("workdir", workdir))

    with lock.locked(folder) if folder else contextlib.nullcontext():
        if model is None:
            asked = backbone or ("english" if described or encoder or decoder else None)
            kind = language.choose_for_augmenting(asked, lessons.texts)
            if kind == "english":
                model = Model(parts.english_model(encoder, decoder))
            else:
                plugging.check_described(described, prompted=False)
                budget = tuning.TRAINING_SHARE * (minutes or _MINUTES)
                given = dict(
                    backbone=kind, minutes=budget, seed=seed, encoder=encoder, decoder=decoder
                )
                model = _trained(lessons.split(seed)[0].texts, folder, **given)
        run = _prompted if model._backbone.decoder.prompted else _held_out
        return run(model._backbone, lessons, per_label, seed, deadline, folder)


def clear(workdir: str | os.PathLike[str]) -> None:
    """Removes what `augment` left there, and the folder if it has no more."""
    folder = files.absolute(workdir)
    with contextlib.suppress(OSError):
        for path in folder.glob("backbone-*"):
            path.rmtree()
        for path in (*folder.glob("rows-*.jsonl"), folder / ".lock"):
            path.unlink(missing_ok=True)
        folder.rmdir()


def _prompted(
    backbone: Backbone,
    lessons: Lessons,
    count: int,
    seed: int,
    deadline: float,
    folder: epath.Path | None,
) -> Augmented:
    """The new texts learn from every row. A small trial of its own then says if such texts help."""
    new = write(backbone, lessons, count, seed, deadline, folder)
    known, held_out = lessons.some(seed).split(seed)
    if len(held_out) < 2 or time.monotonic() + tuning.TRIAL_SECONDS > deadline:
        return Augmented(new, None)
    console.note(
        f"Trying whether such rows help, with some rows of {len(held_out)} labels held out."
    )
    tried = write(backbone, known, min(count, tuning.TRIAL_ROWS), seed, deadline)
    return Augmented(new, measure(known.examples, tried, held_out, backbone.encode))


def _held_out(
    backbone: Backbone,
    lessons: Lessons,
    count: int,
    seed: int,
    deadline: float,
    folder: epath.Path | None,
) -> Augmented:
    """To train a second backbone for a trial would take too long, so some rows are never used."""
    known, held_out = lessons.split(seed)
    hidden = list(itertools.chain(*held_out.values()))
    summary = backbone.summary
    if seen := hashes.contains(summary.sentences, map(summary.words_of, hidden)).sum():
        console.note(f"Warning: the backbone learned from {seen:,} of the held-out rows.")
    new = write(backbone, known, count, seed, deadline, folder, hidden)
    return Augmented(new, measure(known.examples, new, held_out))


def _trained(texts: list[str], folder: epath.Path | None, **options: Any) -> Model:
    with contextlib.nullcontext(folder) if folder else tempfile.TemporaryDirectory() as place:
        path = files.absolute(place) / f"backbone-{files.fingerprint(texts, options)}"
        return load(path) if Store.exists(path) else pretrain(texts, path, **options)
