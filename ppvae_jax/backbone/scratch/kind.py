"""How this kind of backbone is trained, measured and restored."""

import pathlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax import gaussian
from ppvae_jax.backbone.phrases import Phrases
from ppvae_jax.backbone.protocols import Stored
from ppvae_jax.backbone.scratch.autoencoder import Autoencoder
from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.backbone.scratch.step import Pretrainer
from ppvae_jax.backbone.summary import Summary
from ppvae_jax.data import batches
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.runtime import console, files, floats
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job

POOL = 8_192  # Texts that it makes up for its summary.
SAMPLING: dict[str, float] = {}


def pin(settings: ConfigDict) -> dict[str, dict[str, Any]]:
    return {}


def learn_tokenizer(texts: Iterable[str], settings: ConfigDict) -> Tokenizer:
    if settings.subwords:  # Its last id is a byte that UTF-8 lacks, and so can start a sentence.
        return Tokenizer.of_subwords(texts, settings.vocab_size)
    return Tokenizer.of_words(texts, settings.vocab_size, settings.model.authors_layers)


def other_words(settings: ConfigDict) -> set[str]:
    return set()


def restore(stored: Stored, mesh: Mesh, precision: str) -> tuple[Autoencoder, Autoencoder, Summary]:
    settings, tokenizer = stored.manifest["recipe"]["backbone"], Tokenizer(stored.tokenizer_json)
    arrays = floats.cast(stored.arrays, np.float32)
    summary, dtype = Summary(**arrays.pop("summary")), meshes.compute_dtype(mesh, precision)
    vae = PretrainVAE(tokenizer.size, **settings["model"], dtype=dtype)
    phrases = Phrases.unpack(stored.phrases, tokenizer)
    both = Autoencoder(vae, arrays, tokenizer, settings["max_tokens"], mesh, phrases)
    both.check_shapes()
    return both, both, summary


def training_job(
    corpus: Corpus, tokenizer: Tokenizer, config: ConfigDict, mesh: Mesh
) -> tuple[Job, Callable[[Any], tuple[Autoencoder, Autoencoder]]]:
    settings, max_tokens = config.backbone, config.backbone.max_tokens
    rows = training_rows(corpus, tokenizer, max_tokens, config.data.cache)
    if rows.too_long:
        console.note(f"{rows.too_long:,} sentences have over {max_tokens} tokens: left out.")
    dtype = meshes.compute_dtype(mesh, config.precision)
    vae = PretrainVAE(tokenizer.size, **settings.model, dtype=dtype)

    def trained(params: Any) -> tuple[Autoencoder, Autoencoder]:
        both = Autoencoder(vae, params, tokenizer, max_tokens, mesh)
        return both, both

    return pretraining_job(vae, rows, settings), trained


def training_rows(
    corpus: Corpus, tokenizer: Tokenizer, max_tokens: int, cache: str
) -> batches.Rows:
    """The training split as packed rows, tokenised once and kept in `cache`."""
    name = files.fingerprint(corpus.fingerprint, tokenizer.json, max_tokens)
    path = pathlib.Path(cache).expanduser() / "tokens" / f"{name}.rows"
    return batches.cached_rows(path, (r.text for r in corpus.read("train")), tokenizer, max_tokens)


def pretraining_job(vae: PretrainVAE, rows: batches.Rows, settings: ConfigDict) -> Job:
    trainer = Pretrainer(vae, settings, rows.slots, rows.sentences)
    return Job(
        name="backbone",
        init=Partial(trainer.init, np.uint32(settings.seed)),
        step=Partial(trainer.step),
        steps=settings.steps,
        log_every=settings.log_every,
        batches=rows.batches(settings.batch_size, settings.seed, trainer.batches_per_step),
    )


def dev_figures(
    encoder: Autoencoder, decoder: Autoencoder, texts: Sequence[str], loss: ConfigDict
) -> dict[str, float]:
    """`dev_loss` leaves out the critic's term, which means something else after each update."""
    q_z = encoder.posterior(texts)
    # The authors choose their checkpoint by decoding the posterior's mean.
    z_NxZ = q_z[0] if encoder.module.authors_layers else gaussian.sample(jax.random.key(1), *q_z)
    figures = decoder.dev_figures(texts, z_NxZ, loss.blur_share)
    kl = float(gaussian.kl_to_prior(*q_z).mean())
    return {**figures, "dev_loss": figures["dev_loss"] + loss.kl_weight * kl, "dev_kl": kl}
