"""How large a backbone, and how many steps, suit a corpus and the time that there is."""

import math
import time
from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh
from ml_collections import ConfigDict

from ppvae_jax.backbone.modules import PretrainVAE
from ppvae_jax.backbone.pretrain import pretraining_job, training_rows
from ppvae_jax.config import defaults, use_small_backbone
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.runtime import console
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.runtime.loop import Site

_BYTES_A_TOKEN = 4
_TOKENS_A_SUBWORD = 60  # A larger vocabulary would have subwords too rare to learn.
_FULL_TOKENS, _FULL_MINUTES = 1_000_000, 45  # From here on, the shipped backbones' size.
_SMALL_TOKENS, _SMALL_MINUTES = 20_000, 2  # Below either, a tiny one.
_MOST_PASSES = 25  # Over the corpus. The schedule should end before dev gets worse.
_FEWEST_STEPS = 300
_MEASUREMENTS = 15  # On dev.
_TRAINING_SHARE = 0.8  # Of the time left. The rest is for dev, the pool, and a machine's moods.


def sized_config(sentences: Sequence[str], minutes: float, mesh: Mesh, seed: int) -> ConfigDict:
    config = defaults()
    config.data.name, backbone = "custom", config.backbone
    tokens = sum(len(sentence.encode()) for sentence in sentences) // _BYTES_A_TOKEN
    minutes = minutes if meshes.is_cpu(mesh) else math.inf
    if tokens < _FULL_TOKENS or minutes < _FULL_MINUTES:
        use_small_backbone(backbone)
    if tokens < _SMALL_TOKENS or minutes < _SMALL_MINUTES:
        backbone.model.update(width=64, gru_units=64, latent_size=32, layers=1, mlp_width=256)
        backbone.batch_size = 64
    vocab_size = int(np.clip(tokens // _TOKENS_A_SUBWORD, 500, defaults().backbone.vocab_size))
    backbone.update(seed=seed, vocab_size=vocab_size, eval_sentences=500)
    return config


def set_steps(settings: ConfigDict, steps: int) -> None:
    programs = math.ceil(steps / _MEASUREMENTS / settings.log_every)
    settings.update(steps=steps, eval_every=max(programs, 5) * settings.log_every)


def steps_until(
    deadline: float, corpus: Corpus, tokenizer: Tokenizer, config: ConfigDict, site: Site
) -> int:
    """Times a few steps. `deadline` is by `time.monotonic`."""
    console.note("Timing this machine.")
    settings, mesh = config.backbone, site.mesh
    rows = training_rows(corpus, tokenizer, settings.max_tokens, config.data.cache)
    dtype = meshes.compute_dtype(mesh, config.precision)
    job = pretraining_job(
        PretrainVAE(tokenizer.size, **settings.model, dtype=dtype), rows, settings
    )

    times = [time.monotonic()]
    advance, state = job.trace(mesh).lower().compile(), job.initial_state(mesh)
    step, count = meshes.to_devices((job.step, np.int32(job.log_every)), meshes.replicated(mesh))
    for _ in range(2):
        state, _ = jax.block_until_ready(advance(step, state, job.batches_from(mesh, 0), count))
        times.append(time.monotonic())
    starting, stepping = np.diff(times) / (1, job.log_every)
    left = deadline - times[-1] - 2 * starting  # It compiles again, and more for dev.
    affordable = int(_TRAINING_SHARE * left / stepping)
    if affordable < _FEWEST_STEPS:
        console.note(
            f"Warning: the time is too short. It takes {_FEWEST_STEPS} steps all the same."
        )
    return max(_FEWEST_STEPS, min(affordable, _MOST_PASSES * rows.sentences // settings.batch_size))
