"""`ppvae_jax.pretrain`: it sizes a config for some texts, trains it, and moves it into place."""

import dataclasses
import itertools
import json
import math
import os
import time
from collections.abc import Iterable

import numpy as np
from ml_collections import ConfigDict

from ppvae_jax import arguments, tuning
from ppvae_jax.data import hashes, words
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.errors import UserError, check_types
from ppvae_jax.model import Model, load
from ppvae_jax.runtime import atomic, checkpoints, console, files
from ppvae_jax.runtime.loop import RunContext
from ppvae_jax.runtime.mesh import training_mesh
from ppvae_jax.storage import folders, lock
from ppvae_jax.storage.store import Store
from ppvae_jax.tables.corpus import OwnCorpus
from ppvae_jax.tools.pretrain import budget, language
from ppvae_jax.training import backbones

_SAMPLE = 100_000  # Texts from which the length limit and the capitals are learned.
_SHORTEST_LIMIT = 16  # Tokens.
_CHUNK = 20_000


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
    place = folders.place_for(path)
    if Store.exists(place) and not force:
        raise UserError(f"{path} is a model. Name a new folder, or pass --force to replace it.")
    base = {role: name for role, name in dict(encoder=encoder, decoder=decoder).items() if name}
    if base and backbone == "scratch":
        raise UserError("scratch uses no published model. Leave out encoder and decoder.")
    asked = "lm" if base and not backbone else backbone

    deadline = time.monotonic() + 60 * minutes
    mesh = training_mesh()
    sentences = _distinct(given, seed)
    console.note(f"{len(sentences):,} of {len(given):,} texts are distinct.")
    kind = language.choose_for_pretraining(asked, sentences)
    limits = budget.LIMITS[kind]
    _check_amount(len(sentences), limits.fewest_texts)
    spellings = words.spellings_in(given[:: 1 + len(given) // _SAMPLE])

    config = budget.sized_config(kind, sentences, minutes, mesh, seed)
    config.backbone.get("base", {}).update(base)
    tokenizer = backbones.TRAINABLE[kind].learn_tokenizer(sentences, config.backbone)
    nearly_all = np.quantile(_lengths(sentences[:_SAMPLE], tokenizer), 0.995, method="higher")
    config.backbone.max_tokens = int(np.clip(nearly_all, _SHORTEST_LIMIT, limits.most_tokens))
    sentences = _fitted(sentences, tokenizer, config.backbone.max_tokens, drop_long, seed)
    _check_amount(len(sentences), limits.fewest_texts)
    if kind == "scratch" and len(sentences) < tuning.FEW_TEXTS:
        console.note(
            f"Warning: {len(sentences):,} texts are little to learn a language from. Expect clumsy "
            "sentences. Add unlabelled text of the same kind, if you have any."
        )

    corpus = OwnCorpus.unlabelled(sentences)
    stamp = files.fingerprint(corpus.fingerprint, budget.as_stamped(config), minutes, steps)
    work = place.with_name(f"{place.name}.training-{stamp[:8]}")
    with lock.locked(work), files.writing(work):
        files.make_private(work)
        config.data.cache = os.fspath(work)
        plan = work / "steps.json"  # Measured once and stored, so that a resumed run is exact.
        if not plan.exists():
            steps = steps or budget.steps_until(deadline, corpus, tokenizer, config, mesh, limits)
            atomic.write_json(plan, steps)
        budget.set_steps(config.backbone, json.loads(plan.read_text()), limits)
        context = RunContext(mesh, work)
        stored = backbones.create_backbone(corpus, config, context, tokenizer, watch=True)
        # With those of dev, which `--novel` must not repeat either.
        stored.arrays["summary"]["sentences"] = hashes.hash_set(map(words.sentence_of, sentences))
        manifest = {**stored.manifest, "spellings": spellings}
        Store.create(work / "model", dataclasses.replace(stored, manifest=manifest))
        folders.move(work / "model", place, force)
    checkpoints.remove(work)
    for other in place.parent.iterdir():
        if other.name.startswith(f"{place.name}.training-"):
            console.note(
                f"{other} is of a run with other texts or settings. Delete it if that is over."
            )
    console.note(_outcome(config.backbone, manifest["recipe"]["figures"], corpus.size("train")))
    return load(place)


def _distinct(texts: Iterable[str], seed: int) -> list[str]:
    """Shuffled. With repeats, dev would hold training texts, and hide overfitting."""
    distinct = [text for key, text in {words.sentence_of(t): t for t in texts}.items() if key]
    return [distinct[i] for i in np.random.default_rng(seed).permutation(len(distinct))]


def _check_amount(count: int, fewest: int) -> None:
    if count < fewest:
        raise UserError(
            f"{count} usable texts are too few to pretrain on: it takes {fewest}, and many more "
            "to do well.\nFor English, ppvae plug --from english needs no pretraining."
        )


def _lengths(sentences: list[str], tokenizer: Tokenizer) -> np.ndarray:
    chunks = (sentences[start : start + _CHUNK] for start in range(0, len(sentences), _CHUNK))
    return np.array([len(ids) - 1 for chunk in chunks for ids in tokenizer.encode(chunk)], int)


def _fitted(
    texts: list[str], tokenizer: Tokenizer, limit: int, drop_long: bool, seed: int
) -> list[str]:
    fits_N = _lengths(texts, tokenizer) <= limit
    short, long = (list(itertools.compress(texts, mask)) for mask in (fits_N, ~fits_N))
    if not long:
        return short
    fate = "and are left out"
    if not drop_long:
        split = [part for text in long for part in words.split_sentences(text)]
        kept = list(itertools.compress(split, _lengths(split, tokenizer) <= limit))
        short = _distinct(short + kept, seed)
        fate = (
            f"and are split into {len(split):,} sentences. "
            f"Of those, {len(split) - len(kept):,} are still too long, and are left out"
        )
    console.note(f"{len(long):,} texts have over {limit} tokens, {fate}.")
    return short


def _outcome(settings: ConfigDict, figures: dict[str, float], sentences: int) -> str:
    passes = figures["best_step"] * settings.batch_size / sentences
    seen = f"each text {passes:.1f} times" if passes >= 1 else f"{passes:.1%} of the texts"
    early = figures["best_step"] < settings.steps
    return (
        f"The backbone saw {seen}, and rebuilds {figures['dev_exact']:.0%} of held-out ones "
        f"exactly.{' More training made it no better on those.' if early else ''}"
    )
