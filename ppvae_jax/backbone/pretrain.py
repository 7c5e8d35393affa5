"""Pretraining a backbone: from a corpus's sentences to the weights that did best on dev."""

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

from ppvae_jax.backbone import blur, loss
from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.backbone.modules import PretrainVAE
from ppvae_jax.backbone.softmax import Candidates
from ppvae_jax.backbone.step import Pretrainer, State
from ppvae_jax.data import batches, packing
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.runtime import console, files, loop
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job

_DEV_BATCH = 256


def pretrain(
    corpus: Corpus, config: ConfigDict, site: loop.Site
) -> tuple[Backbone, dict[str, float]]:
    """Returns the backbone and its figures on dev."""
    settings, max_tokens = config.backbone, config.data.max_words
    tokenizer = Tokenizer.train((row.text for row in corpus.read("train")), settings.vocab_size)
    name = files.fingerprint(corpus.fingerprint, tokenizer.json)
    path = pathlib.Path(config.data.cache).expanduser() / "tokens" / f"{name}.rows"
    rows = batches.cached_rows(path, (r.text for r in corpus.read("train")), tokenizer, max_tokens)
    dev = [row.text for row in itertools.islice(corpus.read("dev"), settings.eval_sentences)]

    dtype = meshes.compute_dtype(site.mesh, config.precision)
    vae = PretrainVAE(tokenizer.size, **settings.model, dtype=dtype)

    def backbone_of(params: Any) -> Backbone:
        return Backbone(vae, params, tokenizer, max_tokens, site.mesh)

    def evaluate(state: State) -> dict[str, float]:
        return dev_figures(backbone_of(meshes.to_host(state.params)), dev, settings.loss.kl_weight)

    job = pretraining_job(vae, rows, settings, evaluate)
    size = sum(x.size for x in jax.tree.leaves(job.abstract_state(site.mesh).params))
    console.note(f"Pretraining {size:,} parameters on {rows.sentences:,} sentences.")
    state = loop.train(job, site)
    params, best_step = meshes.to_host((state.params, state.step))
    if settings.blur.steps:
        place = site.within(f"blur-{files.fingerprint(settings.blur)}")
        decoder, *_ = loop.train(blur.blur_job(vae, params, rows, settings), place)
        params = blur.with_decoder(params, meshes.to_host(decoder))
    backbone = backbone_of(params)
    figures = dev_figures(backbone, dev, settings.loss.kl_weight)
    return backbone, {"best_step": int(best_step), **figures}


def pretraining_job(
    vae: PretrainVAE,
    rows: batches.Rows,
    settings: ConfigDict,
    evaluate: Callable[[State], dict[str, float]] | None = None,
) -> Job:
    trainer = Pretrainer(vae, settings, rows.slots)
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


def dev_figures(backbone: Backbone, sentences: list[str], kl_weight: float) -> dict[str, float]:
    """Nats a token under the exact softmax, KL a sentence, and the share rebuilt word for word.

    `dev_loss` leaves out the critic's term, which means something else after each of its updates.
    """
    mesh, ids = backbone.mesh, backbone.tokenizer.encode(sentences)
    tokens_NxW = packing.pad(ids, backbone.max_tokens + 1)
    params, sums = meshes.to_devices(backbone.params, meshes.replicated(mesh)), np.zeros(2)
    for start in range(0, len(ids), _DEV_BATCH):
        batch = tokens_NxW[start : start + _DEV_BATCH]
        batch = meshes.pad_rows(batch, meshes.round_up(_DEV_BATCH, mesh.size))
        batch = meshes.to_devices(batch, meshes.split(mesh))
        sums += meshes.to_host(_dev_sums(backbone.vae, params, batch))
    nats, kl = sums[0] / sum(map(len, ids)), sums[1] / len(ids)
    rebuilt = backbone.decode(backbone.encode(sentences))
    return {
        "dev_loss": float(nats + kl_weight * kl),
        "dev_reconstruction": float(nats),
        "dev_kl": float(kl),
        "dev_exact": float(np.mean([a == b for a, b in zip(sentences, rebuilt, strict=True)])),
    }


@functools.partial(jax.jit, static_argnames="vae")
def _dev_sums(vae: PretrainVAE, params: Any, tokens_BxW: jax.Array) -> jax.Array:
    vae, layout, key = vae.bind(params), packing.Layout.of(tokens_BxW, slots=1), jax.random.key(0)
    z, kl = loss.posterior(vae, tokens_BxW, layout, key, word_mask=0.0)
    nll = loss.reconstruction(vae, tokens_BxW, layout, z, Candidates.draw(key, vae.vocab_size, 0))
    return jnp.stack([nll.sum(where=layout.token_RxW), kl.sum(where=layout.sentence_RxS)])
