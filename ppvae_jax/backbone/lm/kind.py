"""How this kind of backbone is trained, measured and restored."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import chex
import numpy as np
from etils import epath
from jax.sharding import Mesh
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax import tuning
from ppvae_jax.backbone.lm import families, modules, step
from ppvae_jax.backbone.lm.tokenizer import CutTokenizer, CutWordTokenizer
from ppvae_jax.backbone.phrases import Phrases
from ppvae_jax.backbone.protocols import Stored, Summary
from ppvae_jax.backbone.published import bert, hub
from ppvae_jax.backbone.token_decoder import TokenDecoder
from ppvae_jax.data import batches, packing, words
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import checkpoints, console, floats
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Batches, Job

POOL = 512  # Texts that it makes up for its summary.
SAMPLING = tuning.LM_SAMPLING
_WORD = re.compile(" [A-Za-z]{2,}")  # A token that has a meaning of its own.
_FEWEST_READ, _MOST_READ = 500, 1_000_000  # Texts that are embedded, if there are so many.


@dataclasses.dataclass(frozen=True, eq=False)
class ProjectingEncoder:
    """A published encoder's embeddings, mapped to latents as `modules.fit` found best."""

    embed: bert.Embedder
    fitted: Any
    read: Callable[[str], str] = words.as_typed
    semantic = False  # It keeps only the directions along which its corpus varies.

    @property
    def latent_size(self) -> int:
        return self.fitted["axes_DxZ"].shape[1]

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        return modules.project(self.embed(list(map(self.read, texts))), self.fitted)


class _OnFirstUse:
    """Stands for what `load` gives. So `score`, which only encodes, needs no published decoder."""

    def __init__(self, load: Callable[[], Any]):
        self._load = functools.cache(load)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load(), name)


def pin(settings: ConfigDict) -> dict[str, dict[str, Any]]:
    """Of the two published models. One that cannot be used is refused before any weights come."""
    families.check(hub.preview(settings.base.decoder))
    encoder = bert.pin(settings.base.encoder)
    return {"decoder": hub.pin(settings.base.decoder), "encoder": encoder}


def learn_tokenizer(texts: Iterable[str], settings: ConfigDict) -> Tokenizer:
    pin(settings)
    return CutTokenizer.of(hub.find(settings.base.decoder), texts, settings.vocab_size)


def other_words(settings: ConfigDict) -> set[str]:
    """Each word that is one token to either published model."""
    vocabularies = (hub.tokenizer(hub.find(name)) for name in settings.base.values())
    texts = (each.decode([i]) for each in vocabularies for i in range(each.get_vocab_size()))
    return {word for text in texts if (word := text.strip().lower()).isalpha()}


def restore(
    stored: Stored, mesh: Mesh, precision: str
) -> tuple[ProjectingEncoder, TokenDecoder, Summary]:
    recipe, arrays = stored.manifest["recipe"], floats.cast(stored.arrays, np.float32)
    summary, tokenizer = Summary(**arrays.pop("summary")), CutTokenizer(stored.tokenizer_json)
    embed = bert.Embedder.pinned(recipe["base"]["encoder"], mesh)
    encoder = ProjectingEncoder(embed, arrays["fitted"])
    if stored.manifest.get("words"):
        tokenizer = CutWordTokenizer(stored.tokenizer_json, summary.hides_numbers)
        encoder = dataclasses.replace(encoder, read=lambda t: words.natural(summary.words_of(t)))
    chex.assert_shape(arrays["fitted"]["axes_DxZ"], (embed.width, None))

    @checkpoints.reading(epath.Path("manifest.json"))
    def load() -> TokenDecoder:
        folder = hub.find_pinned(recipe["base"]["decoder"])
        settings = ConfigDict(recipe["backbone"])
        published = families.load(folder, tokenizer.tokens, settings.model.rank, mesh, precision)
        decoder = _decoder(published, tokenizer, arrays, settings, mesh)
        decoder.check_shapes()
        return dataclasses.replace(decoder, phrases=Phrases.unpack(stored.phrases, tokenizer))

    return encoder, cast(TokenDecoder, _OnFirstUse(load)), summary


def training_job(
    corpus: Corpus, tokenizer: Tokenizer, config: ConfigDict, mesh: Mesh
) -> tuple[Job, Callable[[Any], tuple[ProjectingEncoder, TokenDecoder]]]:
    assert isinstance(tokenizer, CutTokenizer)
    settings = config.backbone
    count = int(np.clip(settings.steps * settings.batch_size, _FEWEST_READ, _MOST_READ))
    read = [words.as_typed(row.text) for row in itertools.islice(corpus.read("train"), count)]
    ids = dict(zip(read, tokenizer.encode(read), strict=True))
    texts = [text for text in read if len(ids[text]) - 1 <= settings.max_tokens]
    if len(set(texts)) < 2:
        raise UserError(f"Too few sentences are within backbone.max_tokens, {settings.max_tokens}.")
    if too_long := len(read) - len(texts):
        console.note(f"{too_long:,} sentences have over {settings.max_tokens} tokens: left out.")

    folder, rank = hub.find(settings.base.decoder), settings.model.rank
    published = families.load(folder, tokenizer.tokens, rank, mesh, config.precision, training=True)
    embed = bert.Embedder.named(settings.base.encoder, mesh)
    embeddings_NxD = embed(texts)
    word_V = np.array([bool(_WORD.fullmatch(text)) for text in tokenizer.texts])
    words_WxD = embed(list(itertools.compress(tokenizer.texts, word_V)))
    words_VxD = np.zeros((tokenizer.size, embed.width), np.float32)
    words_VxD[word_V] = words_WxD - words_WxD.mean(axis=0)
    fitted = floats.as_stored(modules.fit(embeddings_NxD, words_VxD, settings.model.latent_size))

    encoder = ProjectingEncoder(embed, fitted)
    decoder = _decoder(published, tokenizer, {"fitted": fitted}, settings, mesh)
    rows, slots = _batches([ids[text] for text in texts], settings)
    assert isinstance(decoder.module, modules.LanguageVAE)
    trainer, frozen = step.Adapter(decoder.module, settings, slots), decoder.params
    job = Job(
        name="backbone",
        init=Partial(trainer.init, frozen, np.uint32(settings.seed)),
        step=Partial(trainer.step, frozen, modules.project(embeddings_NxD, fitted)),
        steps=settings.steps,
        log_every=settings.log_every,
        batches=rows,
    )
    return job, lambda params: (encoder, dataclasses.replace(decoder, params=frozen | params))


def dev_figures(
    encoder: ProjectingEncoder, decoder: TokenDecoder, texts: Sequence[str], loss: ConfigDict
) -> dict[str, float]:
    return decoder.dev_figures(texts, encoder.encode(texts), loss.blur_share)


def _decoder(
    published: families.Loaded,
    tokenizer: CutTokenizer,
    own: dict[str, Any],
    settings: ConfigDict,
    mesh: Mesh,
) -> TokenDecoder:
    """With our `own` variables beside the published ones."""
    module, base = published
    vae = modules.LanguageVAE(module, tokenizer.size, own["fitted"]["axes_DxZ"].shape[1])
    params = {**own, "base": {"decoder": base}}
    return TokenDecoder(vae, params, tokenizer, settings.max_tokens, mesh)


def _batches(ids: list[list[int]], settings: ConfigDict) -> tuple[Batches, int]:
    """Packed rows [R, 2, W] as `Adapter.step` takes them, and the slots in each."""
    width, slots = batches.row_shape(ids, settings.max_tokens)
    owners = [[i] * len(each) for i, each in enumerate(ids)]  # Packing goes by length alone.
    rows = np.stack([packing.pack(each, width, slots) for each in (ids, owners)], axis=1)
    size = max(1, round(settings.batch_size * len(rows) / len(ids)))
    index = functools.partial(batches.batch_index, len(rows), size, settings.seed)
    return Batches(index, meshes.pad_rows(rows, len(rows) + 1).__getitem__), slots
