"""A backbone from a user's own texts, within a time budget."""

import dataclasses
import itertools
import json
import os
import time
from collections.abc import Iterable

import numpy as np
from etils import epath
from ml_collections import ConfigDict

from ppvae_jax import model as folders
from ppvae_jax.api import budget
from ppvae_jax.api.model import Model
from ppvae_jax.backbone import pretrain as backbones
from ppvae_jax.data import hashes, words
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.own import OwnCorpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import console, files, lock
from ppvae_jax.runtime.loop import Site
from ppvae_jax.runtime.mesh import training_mesh
from ppvae_jax.store import Store

_FEWEST, _FEW = 100, 5_000  # Distinct texts below which it refuses, and warns.
_SAMPLE = 100_000  # Texts from which the length limit and the capitals are learned.
_SHORTEST_LIMIT, _CEILING = 16, 64  # Tokens.
_CHUNK = 20_000


def pretrain(
    texts: Iterable[str],
    path: str | os.PathLike[str],
    *,
    minutes: float = 15.0,
    steps: int | None = None,
    seed: int = 0,
    drop_long: bool = False,
    force: bool = False,
) -> Model:
    """Trains a backbone and saves it at `path`. If it is cut off, the same call goes on with it.

    `steps` trains for so many, however long they take. A text over the length limit is split into
    sentences, or with `drop_long` left out. Only with `force` is a model at `path` replaced.
    """
    start, place = time.monotonic(), folders.place_for(path)
    if Store.exists(place) and not force:
        raise UserError(f"{path} is a model. Name a new folder, or pass --force to replace it.")
    if not (0 < minutes < np.inf and (steps is None or steps > 0) and 0 <= seed < 2**31):
        raise UserError(f"minutes and steps must be above 0, and seed from 0 to {2**31 - 1}.")
    mesh, texts = training_mesh(), list(texts)
    sentences = _distinct(map(words.sentence_of, texts), seed)
    _check_amount(len(sentences))
    console.note(f"{len(sentences):,} of {len(texts):,} texts are distinct.")
    spellings = words.spellings_in(texts[:: 1 + len(texts) // _SAMPLE])

    config = budget.sized_config(sentences, minutes, mesh, seed)
    tokenizer = Tokenizer.of_subwords(sentences, config.backbone.vocab_size)
    config.backbone.max_tokens = _length_limit(sentences[:_SAMPLE], tokenizer)
    sentences = _fitted(sentences, tokenizer, config.backbone.max_tokens, drop_long, seed)
    _check_amount(len(sentences))
    if len(sentences) < _FEW:
        console.note(
            f"Warning: {len(sentences):,} texts are little to learn a language from. Expect clumsy "
            "sentences. Add unlabelled text of the same kind, if you have any."
        )

    corpus = OwnCorpus.unlabelled(sentences)
    stamp = files.fingerprint(corpus.fingerprint, config, minutes, steps)
    work = place.with_name(f"{place.name}.training-{stamp[:8]}")
    with lock.locked(work):
        config.data.cache, site = os.fspath(work), Site(mesh, work)
        _plan(work, corpus, tokenizer, config, site, steps, deadline=start + 60 * minutes)
        backbone, figures = backbones.pretrain(corpus, tokenizer, config, site, watch=True)
        summary = backbone.summary._replace(sentences=hashes.hash_set(sentences))  # With dev's.
        backbone = dataclasses.replace(backbone, summary=summary)
        recipe = {**backbones.recipe_of(corpus, config), "figures": figures}
        folders.save_backbone(work / "model", backbone, recipe, spellings=spellings)
        folders.move(work / "model", place, force)
    work.rmtree()
    console.note(_outcome(config.backbone, figures, corpus.size("train")))
    return Model(place)


def _plan(
    work: epath.Path,
    corpus: Corpus,
    tokenizer: Tokenizer,
    config: ConfigDict,
    site: Site,
    steps: int | None,
    deadline: float,
) -> None:
    """Sets the number of steps. It is measured once and stored, so that a resumed run is exact."""
    path = work / "steps.json"
    if not path.exists():
        files.write_json(
            path, steps or budget.steps_until(deadline, corpus, tokenizer, config, site)
        )
    budget.set_steps(config.backbone, json.loads(path.read_text()))


def _distinct(sentences: Iterable[str], seed: int) -> list[str]:
    """Shuffled. With repeats, dev would hold training sentences, and hide overfitting."""
    distinct = [sentence for sentence in dict.fromkeys(sentences) if sentence]
    return [distinct[i] for i in np.random.default_rng(seed).permutation(len(distinct))]


def _check_amount(count: int) -> None:
    if count < _FEWEST:
        raise UserError(
            f"{count} usable texts are too few to pretrain on: it takes {_FEWEST}, and thousands "
            "to do well.\nFor English, try a shipped backbone: ppvae plug NEW FILE --from yelp."
        )


def _lengths(sentences: list[str], tokenizer: Tokenizer) -> np.ndarray:
    chunks = (sentences[start : start + _CHUNK] for start in range(0, len(sentences), _CHUNK))
    return np.array([len(ids) - 1 for chunk in chunks for ids in tokenizer.encode(chunk)], int)


def _length_limit(sentences: list[str], tokenizer: Tokenizer) -> int:
    nearly_all = np.quantile(_lengths(sentences, tokenizer), 0.995, method="higher")
    return int(np.clip(nearly_all, _SHORTEST_LIMIT, _CEILING))


def _fitted(
    texts: list[str], tokenizer: Tokenizer, limit: int, drop_long: bool, seed: int
) -> list[str]:
    fits_N = _lengths(texts, tokenizer) <= limit
    short, long = (list(itertools.compress(texts, mask)) for mask in (fits_N, ~fits_N))
    if not long:
        return short
    fate = "and are left out"
    if not drop_long:
        parts = [part for text in long for part in words.split_sentences(text)]
        kept = list(itertools.compress(parts, _lengths(parts, tokenizer) <= limit))
        short = _distinct(short + kept, seed)
        fate = (
            f"and are split into {len(parts):,} sentences. "
            f"Of those, {len(parts) - len(kept):,} are still too long, and are left out"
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
