"""How this kind of backbone is trained, measured and restored."""

import dataclasses
import functools
import itertools
import pathlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import chex
import numpy as np
import tokenizers
from etils import epath
from jax.sharding import Mesh
from ml_collections import ConfigDict

from ppvae_jax import tuning
from ppvae_jax.backbone.lm import adapted_llama, modules, step
from ppvae_jax.backbone.lm.tokenizer import CutTokenizer, CutWordTokenizer
from ppvae_jax.backbone.phrases import Phrases
from ppvae_jax.backbone.protocols import Stored, Summary
from ppvae_jax.backbone.published import bert, gpt2, hub, llama
from ppvae_jax.backbone.token_decoder import TokenDecoder
from ppvae_jax.data import words
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import checkpoints, console, floats
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Job

POOL = 512  # Texts that it makes up for its summary.
SAMPLING = tuning.LM_SAMPLING
_WORD = re.compile(" [A-Za-z]{2,}")  # A token that has a meaning of its own.
_LINE_BREAK = "\N{LATIN CAPITAL LETTER C WITH DOT ABOVE}"  # As a vocabulary of bytes spells it.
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
    folder = hub.preview(settings.base.decoder)
    (gpt2 if _is_gpt2(folder) else llama).read_config(folder)
    if not isinstance(hub.tokenizer(folder).decoder, tokenizers.decoders.ByteLevel):
        raise UserError(f"Cannot adapt the model in {folder}: its tokenizer is not byte-level.")
    encoder = bert.pin(settings.base.encoder)
    return {"decoder": hub.pin(settings.base.decoder), "encoder": encoder}


def learn_tokenizer(texts: Iterable[str], settings: ConfigDict) -> Tokenizer:
    pin(settings)  # It refuses either model before `find` fetches any weights.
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
    summary = Summary(**arrays.pop("summary"))
    embed = bert.Embedder.pinned(recipe["base"]["encoder"], mesh)
    encoder = ProjectingEncoder(embed, arrays["fitted"])
    tokenizer = CutTokenizer(stored.tokenizer_json)
    if stored.manifest.get("words"):  # As format 1 wrote it.
        tokenizer = CutWordTokenizer(stored.tokenizer_json, summary.hides_numbers)
        encoder = dataclasses.replace(encoder, read=lambda t: words.natural(summary.words_of(t)))
    chex.assert_shape(arrays["fitted"]["axes_DxZ"], (embed.width, None))

    @checkpoints.reading(epath.Path("manifest.json"))
    def load() -> TokenDecoder:
        folder = hub.find_pinned(recipe["base"]["decoder"])
        settings = ConfigDict(recipe["backbone"])
        decoder = _decoder(folder, tokenizer, arrays, settings, mesh, precision)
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

    embed = bert.Embedder.named(settings.base.encoder, mesh)
    embeddings_NxD = embed(texts)
    word_V = np.array([bool(_WORD.fullmatch(text)) for text in tokenizer.texts])
    words_WxD = embed(list(itertools.compress(tokenizer.texts, word_V)))
    words_VxD = np.zeros((tokenizer.size, embed.width), np.float32)
    words_VxD[word_V] = words_WxD - words_WxD.mean(axis=0)
    fitted = floats.as_stored(modules.fit(embeddings_NxD, words_VxD, settings.model.latent_size))

    encoder = ProjectingEncoder(embed, fitted)
    latents_NxZ = modules.project(embeddings_NxD, fitted)
    own = {"fitted": fitted}
    folder = hub.find(settings.base.decoder)
    decoder = _decoder(folder, tokenizer, own, settings, mesh, config.precision, training=True)
    frozen = decoder.params
    job = step.adapting(decoder.module, frozen, [ids[t] for t in texts], latents_NxZ, settings)
    return job, lambda params: (encoder, dataclasses.replace(decoder, params=frozen | params))


def dev_figures(
    encoder: ProjectingEncoder, decoder: TokenDecoder, texts: Sequence[str], loss: ConfigDict
) -> dict[str, float]:
    return decoder.dev_figures(texts, encoder.encode(texts), loss.blur_share)


def _decoder(
    folder: pathlib.Path,
    tokenizer: CutTokenizer,
    own: dict[str, Any],
    settings: ConfigDict,
    mesh: Mesh,
    precision: str,
    training: bool = False,
) -> TokenDecoder:
    """The published one, with our `own` variables beside its weights.

    Our special tokens stand for one of the model's own that both begins and ends a text.
    """
    ids, rank = hub.tokenizer(folder).get_vocab(), settings.model.rank
    is_gpt2 = _is_gpt2(folder)
    boundary = ids[gpt2.START if is_gpt2 else _LINE_BREAK]
    rows = [ids.get(token, boundary) for token in tokenizer.tokens]
    module: modules.LanguageModel
    if is_gpt2:
        module, base = gpt2.load(folder)
        module = module.clone(rank=rank, dtype=meshes.compute_dtype(mesh, precision))
        base["wte"]["weight"] = base["wte"]["weight"][rows]
    else:
        dtype = llama.compute_dtype(mesh, precision)
        transposed = training and meshes.is_cpu(mesh) and dtype == "bfloat16"
        module, base = adapted_llama.load(folder, rows, ids["."], rank, dtype, transposed)
    vae = modules.LanguageVAE(module, tokenizer.size, own["fitted"]["axes_DxZ"].shape[1])
    params = {**own, "base": {"decoder": base}}
    return TokenDecoder(vae, params, tokenizer, settings.max_tokens, mesh)


def _is_gpt2(folder: pathlib.Path) -> bool:
    with hub.settings(folder, "gpt2", *llama.TYPES) as found:
        return found["model_type"] == "gpt2"
