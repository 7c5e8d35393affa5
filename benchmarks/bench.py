"""What the measurements share: their sizes, a device, sentences and a model."""

import dataclasses
import functools
import pathlib

import jax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from benchmarks import sentences
from ppvae_jax.backbone.protocols import Backbone
from ppvae_jax.backbone.scratch.kind import Autoencoder, learn_tokenizer, pretraining_job
from ppvae_jax.backbone.scratch.modules import PretrainVAE
from ppvae_jax.config import defaults, load
from ppvae_jax.data.batches import cached_rows
from ppvae_jax.data.corpus import open_corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import files
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job
from ppvae_jax.storage.store import Store


@dataclasses.dataclass(frozen=True)
class Sizes:
    """By default, rounds of a few seconds on two CPU cores."""

    rounds: int = 5
    corpus: int = sum(sentences.YELP_LENGTHS)
    matmul_side: int = 2_048
    matmuls: int = 8  # In a round, as are the next three.
    shipped_steps: int = 10
    paper_steps: int = 2
    plugin_steps: int = 250
    samples: int = 10_000
    sample_rounds: int = 3
    twin_batches: tuple[int, ...] = (128, 256, 512, 1_024)  # The twin decodes with its fastest.
    new_conditions: tuple[int, ...] = (1, 77)
    cohorts: tuple[int, ...] = (1, 8, 64, 1_000)
    cohort_steps: tuple[int, ...] = (5_000, 1_000, 250, 50)
    cost_steps: int = 40  # Of each method that trains a backbone's weights.


_ACCELERATOR = Sizes(
    matmul_side=8_192,
    matmuls=200,
    shipped_steps=100,
    paper_steps=50,
    sample_rounds=9,
    twin_batches=(2_500, 5_000, 10_000),
    cohort_steps=(20_000, 20_000, 10_000, 2_000),
    cost_steps=1_000,
)
_QUICK = Sizes(
    rounds=2,
    corpus=500,
    matmul_side=64,
    shipped_steps=2,
    paper_steps=4,
    plugin_steps=3,
    samples=100,
    sample_rounds=2,
    twin_batches=(32, 64),
    new_conditions=(2,),
    cohorts=(3,),
    cohort_steps=(200,),
    cost_steps=2,
)


@dataclasses.dataclass(frozen=True)
class Bench:
    folder: pathlib.Path  # For files that last as long as the run.
    model: str = "yelp"
    data_dir: str | None = None
    quick: bool = False

    @functools.cached_property
    def mesh(self) -> Mesh:
        """One device, as the twin has."""
        return meshes.make_mesh(devices=jax.devices()[:1])

    @property
    def sizes(self) -> Sizes:
        return _QUICK if self.quick else Sizes() if meshes.is_cpu(self.mesh) else _ACCELERATOR

    def config(self, paper: bool = False) -> ConfigDict:
        """The shipped recipe or the paper's. A program is as long as a round."""
        config = load("configs/yelp_paper.py") if paper else defaults()
        config.backbone.log_every = self.sizes.paper_steps if paper else self.sizes.shipped_steps
        if self.quick:
            config.backbone.update(vocab_size=100, batch_size=16, optimizer="adam")
            config.backbone.model.update(width=16, latent_size=8, gru_units=8, mlp_width=16)
            config.backbone.model.update(layers=1, heads=2)
        return config

    def backbone(self) -> Backbone:
        return Store.open(self.model).load_backbone(self.mesh)

    def autoencoder(self) -> Autoencoder:
        """The model's, for the baselines and the twin, which know no other kind of backbone."""
        if not isinstance(decoder := self.backbone().decoder, Autoencoder):
            raise UserError(f"{self.model} has no scratch backbone. Pass another --model.")
        return decoder

    def vae(self, config: ConfigDict, vocab_size: int) -> PretrainVAE:
        dtype = meshes.compute_dtype(self.mesh, config.precision)
        return PretrainVAE(vocab_size, **config.backbone.model, dtype=dtype)

    def pretraining(self, config: ConfigDict) -> tuple[PretrainVAE, Job]:
        """The model of `config`, and its job on the corpus in that recipe's own tokens."""
        settings = config.backbone
        tokenizer = learn_tokenizer(self.corpus, settings)
        path = self.folder / f"{files.fingerprint(tokenizer.json)}.rows"
        rows = cached_rows(path, self.corpus, tokenizer, settings.max_tokens)
        vae = self.vae(config, tokenizer.size)
        return vae, pretraining_job(vae, rows, settings)

    @functools.cached_property
    def corpus(self) -> list[str]:
        data = defaults().data
        if self.data_dir is None:
            words = self.config(paper=True).backbone.vocab_size
            return sentences.made_up(self.sizes.corpus, words)
        corpus = open_corpus(data.name, self.data_dir, pathlib.Path(data.cache), data.max_words)
        return [row.text for row in corpus.read("train")][: self.sizes.corpus]

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """The shipped recipe's subwords."""
        return Tokenizer.of_subwords(self.corpus, self.config().backbone.vocab_size)

    @functools.cached_property
    def condition(self) -> str:
        """The model's `positive`, or else its first: the cost depends on the sentences' length."""
        if not (names := Store.open(self.model).names("plugins")):
            raise UserError(f"{self.model} has no plugins. Pass another --model.")
        return "positive" if "positive" in names else names[0]
