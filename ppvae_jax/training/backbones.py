"""Making a backbone of either trained kind: from a corpus to the weights that did best on dev."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import jax
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict

from ppvae_jax import tuning
from ppvae_jax.backbone.lm import kind as lm
from ppvae_jax.backbone.phrases import Phrases
from ppvae_jax.backbone.protocols import Batch, Encoder, Stored
from ppvae_jax.backbone.scratch import kind as scratch
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.backbone.token_decoder import TokenDecoder
from ppvae_jax.data import hashes
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.data.words import sentence_of
from ppvae_jax.runtime import console, files, floats, loop
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job
from ppvae_jax.training.plugins import settings_for


class Trainable(Protocol):
    """What the module of a kind has besides `restore`, if it learns from a corpus."""

    POOL: int
    SAMPLING: dict[str, float]  # What suits it, where that is not `tuning.OURS`.

    def pin(self, settings: ConfigDict) -> dict[str, dict[str, Any]]:
        """The published models that it needs, by role."""

    def learn_tokenizer(self, texts: Iterable[str], settings: ConfigDict) -> Tokenizer: ...

    def other_words(self, settings: ConfigDict) -> set[str]:
        """Those that it knows though its corpus lacks them."""

    def training_job(
        self, corpus: Corpus, tokenizer: Tokenizer, config: ConfigDict, mesh: Mesh
    ) -> tuple[Job, Callable[[Any], tuple[Encoder, TokenDecoder]]]:
        """The job, and what its parameters make."""

    def dev_figures(
        self, encoder: Any, decoder: Any, texts: Sequence[str], loss: ConfigDict
    ) -> dict[str, float]: ...


TRAINABLE: dict[str, Trainable] = {"scratch": scratch, "lm": lm}


def kind_of(settings: ConfigDict) -> str:
    """The kind that `config.backbone` describes."""
    return "lm" if "base" in settings else "scratch"


def create_backbone(
    corpus: Corpus,
    config: ConfigDict,
    context: loop.RunContext,
    tokenizer: Tokenizer | None = None,
    watch: bool = False,
) -> Stored:
    """Trains `config.backbone`, with a tokenizer that it learns unless it is given one.

    With `watch`, it shows how it rebuilds a text, and stops when it gets no better on dev.
    """
    settings, name = config.backbone, kind_of(config.backbone)
    kind = TRAINABLE[name]
    tokenizer = tokenizer or kind.learn_tokenizer((r.text for r in corpus.read("train")), settings)
    job, trained = kind.training_job(corpus, tokenizer, config, context.mesh)
    dev = [row.text for row in itertools.islice(corpus.read("dev"), settings.eval_sentences)]
    shown = itertools.cycle(dev)

    def evaluate(state: Any) -> dict[str, float]:
        encoder, decoder = trained(meshes.to_host(state.params))
        if watch:
            text = next(shown)
            console.note(f"    {text}\n -> {decoder.decode(Batch.of(encoder.encode([text])))[0]}")
        return kind.dev_figures(encoder, decoder, dev, settings.loss)

    patience = tuning.PATIENCE * settings.eval_every if watch else np.inf
    job = dataclasses.replace(
        job, evaluate=evaluate, eval_every=settings.eval_every, patience=patience
    )
    size = sum(x.size for x in jax.tree.leaves(job.abstract_state(context.mesh).params))
    console.note(f"Pretraining {size:,} parameters on {corpus.size('train'):,} sentences.")
    state = loop.train(job, context)
    params, best_step = meshes.to_host((state.params, state.step))
    encoder, decoder = trained(floats.as_stored(params))

    rebuilt = decoder.decode(Batch.of(encoder.encode(dev)))
    exact = [sentence_of(a) == sentence_of(b) for a, b in zip(dev, rebuilt, strict=True)]
    figures = kind.dev_figures(encoder, decoder, dev, settings.loss)
    figures = {"best_step": int(best_step), **figures, "dev_exact": float(np.mean(exact))}
    recipe = {**recipe_of(corpus, config), "figures": figures}
    suited = kind.SAMPLING | (tuning.PHRASE_SAMPLING if config.ours.sampling.phrase_bonus else {})
    sampling = settings_for({"sampling": suited}, config.ours).sampling.to_dict()
    manifest: dict[str, Any] = {"kind": name, "recipe": recipe, "sampling": sampling}
    arrays = {key: tree for key, tree in decoder.params.items() if key != "base"}
    arrays["summary"] = _summary(kind, encoder, decoder, corpus, settings)
    phrases = None
    if config.ours.sampling.phrase_bonus:
        phrases = Phrases.learn((row.text for row in corpus.read("train")), tokenizer).pack()
        manifest["phrases"] = files.fingerprint(phrases)
    return Stored(manifest, tokenizer.json, floats.cast(arrays, np.float16), phrases)


def recipe_of(corpus: Corpus, config: ConfigDict) -> dict[str, Any]:
    """All that the weights depend on. The mesh is no part of it: a run may resume on another."""
    settings = config.backbone.to_dict()
    if settings["model"].get("authors_layers") is False:
        del settings["model"]["authors_layers"]  # Recipes and stamps name it only if it is on.
    recipe = {
        "corpus": config.data.name,
        "corpus_fingerprint": corpus.fingerprint,
        "train_sentences": corpus.size("train"),
        "max_words": config.data.max_words,
        "precision": config.precision,
        "backbone": {k: v for k, v in settings.items() if k not in ("restore", "log_every")},
    }
    pins = TRAINABLE[kind_of(config.backbone)].pin(config.backbone)
    stamp = files.fingerprint(recipe, *(p["sha256"] | p.get("usage", {}) for p in pins.values()))
    return {**recipe, **({"base": pins} if pins else {}), "stamp": stamp}


def _summary(
    kind: Trainable, encoder: Encoder, decoder: TokenDecoder, corpus: Corpus, settings: ConfigDict
) -> dict[str, np.ndarray]:
    """Hashes the corpus, and has the backbone make up texts for the pool.

    The pool stands in for the corpus's own latents, from which its texts could be read.
    """
    shape = min(kind.POOL, corpus.size("train")), encoder.latent_size
    # Trained with blur, a decoder is a plain language model at z = 0. Without, it needs the prior.
    z = np.random.default_rng(settings.seed).normal(0, 0 if settings.loss.blur_share else 1, shape)
    pool_PxZ = encoder.encode(decoder.decode(Batch.of(z, settings.seed), Strategy(temperature=1.0)))
    words = kind.other_words(settings)

    def sentences() -> Iterator[str]:
        """Also collects the words, so that the corpus is read only once."""
        for sentence in (sentence_of(row.text) for row in corpus.read("train")):
            words.update(sentence.split())
            yield sentence

    seen = hashes.hash_set(sentences())
    return {"pool_PxZ": pool_PxZ, "sentences": seen, "words": hashes.hash_set(words)}
