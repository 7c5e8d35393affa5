"""`ppvae_jax.augment`."""

import contextlib
import math
import os
import tempfile
import time
from collections.abc import Iterable, Mapping
from typing import Any

from etils import epath

from ppvae_jax import arguments, tuning
from ppvae_jax.backbone.english.server import Server
from ppvae_jax.backbone.token_decoder import ONLY_ENGLISH_READS
from ppvae_jax.data.examples import Examples
from ppvae_jax.errors import UserError, check_types
from ppvae_jax.generation import scoring
from ppvae_jax.model import Model, load
from ppvae_jax.runtime import console, files
from ppvae_jax.storage import folders, lock
from ppvae_jax.storage.store import Store
from ppvae_jax.tables import frames, joining
from ppvae_jax.tables.table import Table
from ppvae_jax.tools.augment.augmented import Augmented
from ppvae_jax.tools.augment.learning import TrainingData, learn, write
from ppvae_jax.tools.pretrain import language
from ppvae_jax.tools.pretrain.pretraining import pretrain
from ppvae_jax.training import plugging

MAX_ROWS = 1_000_000  # New ones, in all.
_MINUTES = 20.0


def augment(
    examples: Any,
    per_label: int | None = None,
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
    server: str | None = None,
    up_to: int | None = None,
    with_inputs: bool = False,
    keep: str | os.PathLike[str] | None = None,
    force: bool = False,
    labels: Iterable[Any] | None = None,
    text_column: str | int | None = None,
    label_column: str | int | None = None,
) -> Augmented:
    """Writes new texts for each label of a small table.

    Args:
      examples: A `Table`, a DataFrame, a `Dataset`, a dict of texts by label, or a list of texts.
      per_label: How many new texts each label gets.
      unlabelled: More texts of the same kind. Each label also learns from those likeliest its own.
      model: Use this model's backbone.
      backbone: Or "english", which needs no training, or "lm" or "scratch", which learn from the
        texts. By default it is "english". A small table in another language needs a `server`.
      minutes: Stop by then, with the texts that there are.
      seed: Of all that is random.
      workdir: A folder in which a call that was cut off finds its backbone and its texts again.
      descriptions: For "english", what some labels mean. A label with one needs no texts.
      encoder: Another published encoder, by its Hub name or folder,
      decoder: and another decoder.
      server: Write with the model named `decoder` at this OpenAI-compatible URL, as for `load`.
      up_to: In place of `per_label`: fill each label to so many rows, with its given ones.
      with_inputs: The table that comes back has every given row too, with all their columns.
      keep: A folder for the model, which has a condition for each label.
      force: Replace conditions of the same names there.
      labels: For a list of texts: each one's label, or its list of labels.
      text_column: For a DataFrame or a `Dataset` whose columns are unclear: as `read_table`'s,
      label_column: and likewise.

    Example:
      made = ppvae.augment(ppvae.read_table("intents.csv"), up_to=50, with_inputs=True)
      made.save("train.csv")
    """
    start = time.monotonic()
    arguments.check_seed(seed)
    arguments.check_flags(with_inputs=with_inputs, force=force)
    check_types(Model | None, model=model)
    check_types(str | None, backbone=backbone, encoder=encoder, decoder=decoder)
    seconds = math.inf if minutes is None else 60 * arguments.positive("minutes", minutes)
    folder = None if workdir is None else files.absolute(arguments.path("workdir", workdir))
    place = None if keep is None else folders.place_for(arguments.path("keep", keep))

    table = frames.table_of("examples", examples, text_column, label_column, labels)
    if table.warnings and table is not examples:
        console.note(f"{table}\nIn Python, flags are keywords of read_table, which takes a frame.")
    training = _training_data(table, descriptions, unlabelled)
    given = [e for e in joining.entries_of(table) if training.examples.keys() >= set(e.labels)]
    counts = _counts(joining.by_label(given, training.examples), per_label, up_to)
    earlier = [entry.text for entry in joining.entries_of(table, generated=True)]
    seed = (seed + len(earlier)) % 2**31  # The same seed would draft the earlier rows again.

    if model and (backbone or encoder or decoder or server):
        raise UserError("With a model, leave out backbone, encoder, decoder and server.")
    remote = None if server is None else Server(server, decoder)
    if remote and backbone in language.TRAINED:
        raise UserError(f"With a server, no backbone is trained. Leave out --backbone {backbone}.")
    if training.descriptions and backbone in language.TRAINED:
        raise UserError(ONLY_ENGLISH_READS)
    wording = training.texts or list(training.descriptions.values())
    asked = backbone or ("english" if training.descriptions else None)
    own = bool(encoder or decoder)
    kind = None if model else language.choose_for_augmenting(asked, wording, own)

    is_new = folder and not folder.exists()
    with lock.locked(folder) if folder else contextlib.nullcontext():
        if folder and is_new:  # In a folder of the user's, only our files are private.
            files.make_private(folder)
        if kind in language.TRAINED:
            share = tuning.TRAINING_SHARE * (minutes or _MINUTES)
            setup = dict(backbone=kind, minutes=share, seed=seed, encoder=encoder, decoder=decoder)
            model = _trained(training.texts, folder, setup)
        elif not model:
            encoder = encoder or (language.encoder_for(wording) if remote else None)
            model = Model(Store.english(encoder, decoder, bool(remote)), remote)
        frozen = model._backbone
        conditions = learn(frozen, training, seed)
        if place:
            with folders.changing(place, frozen.stored) as store:
                folders.add(store, conditions, force)
        deadline = start + tuning.WRITING_SHARE * seconds
        new = write(frozen, conditions, counts, training, earlier, seed, deadline, folder)

    entries = [e for e in given if with_inputs and (e.labels or table._has_ticks)] + new
    texts = [entry.text for entry in entries]
    confidences = scoring.confidences(frozen, conditions, texts, [e.labels for e in entries])
    return Augmented(table, entries, confidences, counts, bool(with_inputs))


def clear(workdir: str | os.PathLike[str]) -> None:
    """Removes what `augment` left there, and the folder if it has no more."""
    folder = files.absolute(workdir)
    with contextlib.suppress(OSError):
        for path in folder.glob("backbone-*"):
            path.rmtree()
        for path in (*folder.glob("rows-*.jsonl"), *folder.glob("reply-*.json"), folder / ".lock"):
            path.unlink(missing_ok=True)
        folder.rmdir()


def _training_data(table: Table, descriptions: Any, unlabelled: Any) -> TrainingData:
    """From its real rows. A description may name its label by that label's value."""
    described = joining.relabelled(arguments.described(descriptions), table)
    real = joining.entries_of(table, generated=False)
    if table.texts and not real:
        raise UserError(f"All rows of {table.name} are generated. Give real ones to learn from.")
    # A dict's label may have no texts.
    declared = joining.label_values(table) if len(real) == len(table.texts) else ()
    groups = joining.by_label(real, [*declared, *described])
    if table.texts and not groups:
        raise UserError(f"{table.name} has no labels. Name their column with --label-column.")
    bare = [entry.text for entry in real if not entry.labels]
    unknown, neither = ([], bare) if table._has_ticks else (bare, [])
    extra = arguments.listed("unlabelled", unlabelled) + unknown
    examples = plugging.usable(groups, described)
    return TrainingData(examples, described, extra, neither, table._has_several)


def _counts(groups: Examples, per_label: Any, up_to: Any) -> dict[str, int]:
    """How many new rows each label gets."""
    if (per_label is None) == (up_to is None):
        raise UserError("Give either per_label or up_to.")
    name, count = ("per_label", per_label) if up_to is None else ("up_to", up_to)
    arguments.check_range(name, count, 0, math.inf, whole=True)
    counts = dict.fromkeys(groups, int(count))
    if up_to is not None:
        counts = {label: max(0, int(up_to) - len(own)) for label, own in groups.items()}
    if not count or sum(counts.values()) > MAX_ROWS:
        raise UserError(f"Ask for 1 row a label or more, and for at most {MAX_ROWS:,} in all.")
    return counts


def _trained(texts: list[str], folder: epath.Path | None, options: dict[str, Any]) -> Model:
    with contextlib.nullcontext(folder) if folder else tempfile.TemporaryDirectory() as place:
        path = files.absolute(place) / f"backbone-{files.fingerprint(texts, options)}"
        return load(path) if Store.exists(path) else pretrain(texts, path, **options)
