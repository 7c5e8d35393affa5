"""How this kind of backbone is trained, measured and restored."""

import dataclasses
import functools
import pathlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax import gaussian
from ppvae_jax.backbone.phrases import Phrases
from ppvae_jax.backbone.protocols import Stored, Summary
from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.backbone.scratch.step import Pretrainer
from ppvae_jax.backbone.token_decoder import READ_BATCH, TokenDecoder
from ppvae_jax.data import batches, packing
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.runtime import console, files, floats
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job

_SMALL_BATCH = 32  # For a few drafts, whose gate would mostly read padding.
POOL = 8_192  # Texts that it makes up for its summary.
SAMPLING: dict[str, float] = {}


@dataclasses.dataclass(frozen=True, eq=False)
class Autoencoder(TokenDecoder):
    """A trained `PretrainVAE`, which is both the `Encoder` and the `Decoder` of its backbone."""

    module: PretrainVAE
    semantic = False
    reads_its_ids = True

    @property
    def latent_size(self) -> int:
        return self.module.latent_size

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """The posterior means."""
        return self.posterior(texts)[0]

    def posterior(self, texts: Sequence[str]) -> np.ndarray:
        """The means and the log-variances of q(z|x), [2, N, Z]."""
        rows = _SMALL_BATCH if len(texts) <= READ_BATCH // 2 else READ_BATCH
        ids, batch = self.tokenizer.encode(texts), rows * self.mesh.size
        q_Nx2xZ = packing.map_batches(functools.partial(self.run, _posterior), ids, batch)
        return q_Nx2xZ.swapaxes(0, 1)

    def check_shapes(self) -> None:
        super().check_shapes()
        _posterior.eval_shape(self.module, self.params, np.ones((1, 1), np.int32))


@functools.partial(jax.jit, static_argnames="vae")
def _posterior(vae: PretrainVAE, params: Any, tokens_BxW: jax.Array) -> jax.Array:
    layout = packing.Layout.of(tokens_BxW, slots=1)
    return jnp.concat(vae.bind(params).encode(tokens_BxW, layout), axis=1)


def pin(settings: ConfigDict) -> dict[str, dict[str, Any]]:
    return {}


def learn_tokenizer(texts: Iterable[str], settings: ConfigDict) -> Tokenizer:
    if settings.subwords:  # Its last id is a byte that UTF-8 lacks, and so can start a sentence.
        return Tokenizer.of_subwords(texts, settings.vocab_size)
    return Tokenizer.of_words(texts, settings.vocab_size, settings.model.authors_layers)


def other_words(settings: ConfigDict) -> set[str]:
    return set()


def restore(stored: Stored, mesh: Mesh, precision: str) -> tuple[Autoencoder, Autoencoder, Summary]:
    settings = stored.manifest["recipe"]["backbone"]
    arrays = floats.cast(stored.arrays, np.float32)
    summary = Summary(**arrays.pop("summary"))
    tokenizer = Tokenizer(stored.tokenizer_json)
    dtype = meshes.compute_dtype(mesh, precision)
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
