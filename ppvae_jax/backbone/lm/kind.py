"""How this kind of backbone is made, measured and restored. `backbone/scratch.py` is the other."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax.backbone.interface import Backbone
from ppvae_jax.backbone.lm import modules, step
from ppvae_jax.backbone.lm.tokenizer import GPT2Tokenizer
from ppvae_jax.backbone.loss import blur
from ppvae_jax.backbone.published import bert, gpt2, hub
from ppvae_jax.backbone.summary import Summary
from ppvae_jax.data import batches, packing
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.data.words import natural
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import console, floats
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.job import Batches, Job

POOL = 512  # Sentences that it makes up for its summary.
_DEV_BATCH = 8
_WORD = re.compile(" [A-Za-z]{2,}")  # A token that has a meaning of its own.
_FEWEST_READ, _MOST_READ = 500, 1_000_000  # Sentences that are embedded, if there are so many.


def learn_tokenizer(sentences: Iterable[str], settings: ConfigDict) -> Tokenizer:
    return GPT2Tokenizer.of(hub.find(settings.base.decoder), sentences, settings.vocab_size)


def pins(settings: ConfigDict) -> dict[str, Any]:
    return {"base": {role: hub.pin(name) for role, name in settings.base.items()}}


def other_words(settings: ConfigDict) -> set[str]:
    """Those that it knows though its corpus may lack them: each that is one token to a model."""
    vocabularies = (hub.tokenizer(hub.find(name)) for name in settings.base.values())
    texts = (each.decode([i]) for each in vocabularies for i in range(each.get_vocab_size()))
    return {word for text in texts if (word := text.strip().lower()).isalpha()}


def restore(
    arrays: Any, tokenizer_json: str, recipe: Mapping[str, Any], mesh: Mesh, dtype: Any
) -> Backbone:
    folders = {role: hub.find_pinned(pinned) for role, pinned in recipe["base"].items()}
    settings, tokenizer = ConfigDict(recipe["backbone"]), GPT2Tokenizer(tokenizer_json)
    blank = _untrained(folders, tokenizer, settings, mesh, dtype)
    return dataclasses.replace(blank, params=blank.params | arrays)


def training_job(
    corpus: Corpus, tokenizer: Tokenizer, config: ConfigDict, mesh: Mesh
) -> tuple[Job, Callable[[Any], Backbone]]:
    """The job that trains one, and the backbone that its parameters make."""
    assert isinstance(tokenizer, GPT2Tokenizer)
    settings, dtype = config.backbone, meshes.compute_dtype(mesh, config.precision)
    folders = {role: hub.find(name) for role, name in settings.base.items()}
    blank = _untrained(folders, tokenizer, settings, mesh, dtype)

    count = int(np.clip(settings.steps * settings.batch_size, _FEWEST_READ, _MOST_READ))
    read = [row.text for row in itertools.islice(corpus.read("train"), count)]
    ids = dict(zip(read, tokenizer.encode(read), strict=True))
    sentences = [s for s in read if len(ids[s]) - 1 <= settings.max_tokens]
    if len(set(sentences)) < 2:
        raise UserError(f"Too few sentences are within backbone.max_tokens, {settings.max_tokens}.")
    if too_long := len(read) - len(sentences):
        console.note(f"{too_long:,} sentences have over {settings.max_tokens} tokens: left out.")

    embeddings_NxD = _embed(blank, sentences)
    word_V = np.array([bool(_WORD.fullmatch(text)) for text in tokenizer.texts])
    words_WxD = _embed(blank, list(itertools.compress(tokenizer.texts, word_V)))
    words_VxD = np.zeros((tokenizer.size, words_WxD.shape[1]), np.float32)
    words_VxD[word_V] = words_WxD - words_WxD.mean(axis=0)
    fitted = modules.fit(embeddings_NxD, words_VxD, blank.vae.latent_size)
    frozen = blank.params | {"fitted": floats.as_stored(fitted)}
    latents_NxZ = modules.project(embeddings_NxD, frozen["fitted"])
    rows, slots = _batches([ids[s] for s in sentences], settings)
    trainer = step.Adapter(blank.vae, settings, slots)
    job = Job(
        name="backbone",
        init=Partial(trainer.init, frozen, np.uint32(settings.seed)),
        step=Partial(trainer.step, frozen, latents_NxZ),
        steps=settings.steps,
        log_every=settings.log_every,
        batches=rows,
    )
    return job, lambda params: dataclasses.replace(blank, params=frozen | params)


def dev_figures(backbone: Backbone, sentences: list[str], config: ConfigDict) -> dict[str, float]:
    """Nats a token. `dev_loss` is on latents blurred as in training."""
    mesh, z_NxZ, sums = backbone.mesh, backbone.encode(sentences), np.zeros(2)
    ids = [each[: backbone.max_tokens + 1] for each in backbone.tokenizer.encode(sentences)]
    size = meshes.round_up(_DEV_BATCH, mesh.size)
    for i, (index, tokens_BxW) in enumerate(packing.by_length(ids, size)):
        batch = tokens_BxW, meshes.pad_rows(z_NxZ[index, None], size)
        batch = meshes.to_devices(batch, meshes.split(mesh))
        sums += meshes.to_host(
            _dev_sums(backbone.vae, backbone.on_devices, *batch, i, config.blur_share)
        )
    nats, blurred = sums / sum(map(len, ids))
    return {"dev_loss": float(blurred), "dev_reconstruction": float(nats)}


def _untrained(
    folders: Mapping[str, Any],
    tokenizer: GPT2Tokenizer,
    settings: ConfigDict,
    mesh: Mesh,
    dtype: Any,
) -> Backbone:
    """With only its `base`, in which GPT-2's embedding has the tokenizer's rows."""
    encoder, encoder_base = bert.load(folders["encoder"])
    decoder, decoder_base = gpt2.load(folders["decoder"])
    ids = hub.tokenizer(folders["decoder"]).get_vocab()
    rows = [ids.get(token, ids[gpt2.START]) for token in tokenizer.tokens]
    decoder_base["wte"]["weight"] = decoder_base["wte"]["weight"][rows]
    decoder = decoder.clone(rank=settings.model.rank, dtype=dtype)
    latent_size = min(settings.model.latent_size, encoder.width)
    vae = modules.LanguageVAE(encoder, decoder, tokenizer.size, latent_size)
    base = {"base": {"encoder": encoder_base, "decoder": decoder_base}}
    read = bert.Reader(folders["encoder"])

    def reader(sentences: Sequence[str]) -> list[list[int]]:
        return read(list(map(natural, sentences)))

    return Backbone(vae, base, tokenizer, settings.max_tokens, mesh, Summary(), reader)


def _embed(blank: Backbone, sentences: list[str]) -> np.ndarray:
    """The encoder's own embeddings: its latents, under a map that changes nothing."""
    width = blank.vae.encoder.width
    identity = {
        "centre_D": np.zeros(width, np.float32),
        "axes_DxZ": np.eye(width, dtype=np.float32),
    }
    params = {"base": {"encoder": blank.params["base"]["encoder"]}, "fitted": identity}
    return dataclasses.replace(blank, params=params).encode(sentences)


def _batches(ids: list[list[int]], settings: ConfigDict) -> tuple[Batches, int]:
    """Packed rows [R, 2, W] as `Adapter.step` takes them, and the slots in each."""
    width, slots = batches.row_shape(ids, settings.max_tokens)
    owners = [[i] * len(each) for i, each in enumerate(ids)]  # Packing goes by length alone.
    rows = np.stack([packing.pack(each, width, slots) for each in (ids, owners)], axis=1)
    size = max(1, round(settings.batch_size * len(rows) / len(ids)))
    index = functools.partial(batches.batch_index, len(rows), size, settings.seed)
    return Batches(index, meshes.pad_rows(rows, len(rows) + 1).__getitem__), slots


@functools.partial(jax.jit, static_argnames=("vae", "blur_share"))
def _dev_sums(
    vae: Any, params: Any, tokens_BxW: jax.Array, z_Bx1xZ: jax.Array, seed: int, blur_share: float
) -> jax.Array:
    layout = packing.Layout.of(tokens_BxW, slots=1)

    def nats(hint: jax.Array) -> jax.Array:
        nats_BxW = step.reconstruction(vae.bind(params), tokens_BxW, layout, hint)
        return nats_BxW.sum(where=layout.token_RxW)

    blurred = blur(jax.random.key(seed), z_Bx1xZ, blur_share)
    return jax.vmap(nats)(jnp.stack([z_Bx1xZ, blurred]))
