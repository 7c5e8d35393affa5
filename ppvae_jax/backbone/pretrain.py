"""Pretraining a backbone: from a corpus's sentences to the weights that did best on dev."""

import dataclasses
import functools
import itertools
import pathlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax.backbone import loss
from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.backbone.modules import PretrainVAE
from ppvae_jax.backbone.softmax import Candidates
from ppvae_jax.backbone.step import Pretrainer, State
from ppvae_jax.backbone.strategy import Strategy
from ppvae_jax.backbone.summary import Summary
from ppvae_jax.data import batches, hashes, packing
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.runtime import console, files, floats, loop
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job

_DEV_BATCH = 256
_POOL = 8_192
_PATIENCE = 3  # Measurements on dev.


def pretrain(
    corpus: Corpus, tokenizer: Tokenizer, config: ConfigDict, site: loop.Site, watch: bool = False
) -> tuple[Backbone, dict[str, float]]:
    """Returns the backbone and its figures on dev.

    With `watch`, it shows how it rebuilds a sentence, and stops when it gets no better on dev.
    """
    settings, max_tokens = config.backbone, config.backbone.max_tokens
    rows = training_rows(corpus, tokenizer, max_tokens, config.data.cache)
    dev = [row.text for row in itertools.islice(corpus.read("dev"), settings.eval_sentences)]

    dtype = meshes.compute_dtype(site.mesh, config.precision)
    vae = PretrainVAE(tokenizer.size, **settings.model, dtype=dtype)
    shown = itertools.cycle(dev)

    def backbone_of(params: Any) -> Backbone:
        return Backbone(vae, params, tokenizer, max_tokens, site.mesh, Summary())

    def evaluate(state: State) -> dict[str, float]:
        backbone = backbone_of(meshes.to_host(state.params))
        if watch:
            sentence = next(shown)
            console.note(f"    {sentence}\n -> {backbone.decode(backbone.encode([sentence]))[0]}")
        return dev_figures(backbone, dev, settings.loss)

    job = pretraining_job(vae, rows, settings, evaluate)
    if watch:
        job = dataclasses.replace(job, patience=_PATIENCE * settings.eval_every)
    size = sum(x.size for x in jax.tree.leaves(job.abstract_state(site.mesh).params))
    console.note(f"Pretraining {size:,} parameters on {rows.sentences:,} sentences.")
    if rows.too_long:
        console.note(f"{rows.too_long:,} more have over {max_tokens} tokens, and are left out.")
    state = loop.train(job, site)
    params, best_step = meshes.to_host((state.params, state.step))
    backbone = backbone_of(floats.as_stored(params))
    backbone = dataclasses.replace(backbone, summary=summarise(backbone, corpus, settings))
    return backbone, {"best_step": int(best_step), **dev_figures(backbone, dev, settings.loss)}


def recipe_of(corpus: Corpus, config: ConfigDict) -> dict[str, Any]:
    """All that the weights depend on. The mesh is no part of it: a run may resume on another."""
    settings = config.backbone.to_dict()
    recipe = {
        "corpus": config.data.name,
        "corpus_fingerprint": corpus.fingerprint,
        "train_sentences": corpus.size("train"),
        "max_words": config.data.max_words,
        "precision": config.precision,
        "backbone": {k: v for k, v in settings.items() if k not in ("restore", "log_every")},
    }
    return {**recipe, "stamp": files.fingerprint(recipe)}


def learn_tokenizer(corpus: Corpus, settings: ConfigDict) -> Tokenizer:
    learn = Tokenizer.of_subwords if settings.subwords else Tokenizer.of_words
    return learn((row.text for row in corpus.read("train")), settings.vocab_size)


def training_rows(
    corpus: Corpus, tokenizer: Tokenizer, max_tokens: int, cache: str
) -> batches.Rows:
    name = files.fingerprint(corpus.fingerprint, tokenizer.json, max_tokens)
    path = pathlib.Path(cache).expanduser() / "tokens" / f"{name}.rows"
    return batches.cached_rows(path, (r.text for r in corpus.read("train")), tokenizer, max_tokens)


def pretraining_job(
    vae: PretrainVAE,
    rows: batches.Rows,
    settings: ConfigDict,
    evaluate: Callable[[State], dict[str, float]] | None = None,
) -> Job:
    trainer = Pretrainer(vae, settings, rows.slots, rows.sentences)
    return Job(
        name="backbone",
        init=Partial(trainer.init, np.uint32(settings.seed)),
        step=Partial(trainer.step),
        steps=settings.steps,
        log_every=settings.log_every,
        batches=rows.batches(settings.batch_size, settings.seed, trainer.batches_per_step),
        evaluate=evaluate,
        eval_every=settings.eval_every,
    )


def summarise(backbone: Backbone, corpus: Corpus, settings: ConfigDict) -> Summary:
    """The pool stands in for the corpus's own latents, from which its sentences could be read."""
    shape = min(_POOL, corpus.size("train")), backbone.vae.latent_size
    # Trained with blur, a decoder is a plain language model at z = 0. Without, it needs the prior.
    z = np.random.default_rng(settings.seed).normal(0, 0 if settings.loss.blur_share else 1, shape)
    made_up = backbone.decode(z, Strategy(temperature=1.0), settings.seed)
    return Summary(
        floats.as_stored(backbone.encode(made_up)),
        hashes.hash_set(row.text for row in corpus.read("train")),
        hashes.hash_set({word for row in corpus.read("train") for word in row.text.split()}),
    )


def dev_figures(backbone: Backbone, sentences: list[str], config: ConfigDict) -> dict[str, float]:
    """Nats a token under the exact softmax, KL a sentence, and the share rebuilt word for word.

    `dev_loss` is on latents blurred as in training. It leaves out the critic's term, which means
    something else after each of its updates.
    """
    mesh, ids = backbone.mesh, backbone.tokenizer.encode(sentences)
    params, sums = meshes.to_devices(backbone.params, meshes.replicated(mesh)), np.zeros(3)
    for i, (_, batch) in enumerate(packing.by_length(ids, meshes.round_up(_DEV_BATCH, mesh.size))):
        batch = meshes.to_devices(batch, meshes.split(mesh))
        sums += meshes.to_host(_dev_sums(backbone.vae, params, batch, i, config.blur_share))
    (nats, blurred), kl = sums[:2] / sum(map(len, ids)), sums[2] / len(ids)
    rebuilt = backbone.decode(backbone.encode(sentences))
    return {
        "dev_loss": float(blurred + config.kl_weight * kl),
        "dev_reconstruction": float(nats),
        "dev_kl": float(kl),
        "dev_exact": float(np.mean([a == b for a, b in zip(sentences, rebuilt, strict=True)])),
    }


@functools.partial(jax.jit, static_argnames=("vae", "blur_share"))
def _dev_sums(
    vae: PretrainVAE, params: Any, tokens_BxW: jax.Array, seed: int, blur_share: float
) -> jax.Array:
    vae, layout = vae.bind(params), packing.Layout.of(tokens_BxW, slots=1)
    z_key, blur_key, softmax_key = jax.random.split(jax.random.key(seed), 3)
    z, kl = loss.posterior(vae, tokens_BxW, layout, z_key, word_mask=0.0)
    everything = Candidates.draw(softmax_key, vae.vocab_size, 0)
    nats = [
        loss.reconstruction(vae, tokens_BxW, layout, hint, everything).sum(where=layout.token_RxW)
        for hint in (z, loss.blur(blur_key, z, blur_share))
    ]
    return jnp.stack([*nats, kl.sum(where=layout.sentence_RxS)])
