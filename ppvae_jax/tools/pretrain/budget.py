"""How large a backbone, and how many steps, suit a corpus and the time that there is."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from ppvae_jax import tuning
from ppvae_jax.config import defaults, use_language_model, use_small_backbone
from ppvae_jax.data.corpus import Corpus
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.runtime import console
from ppvae_jax.runtime import mesh as meshes
from ppvae_jax.training.backbones import TRAINABLE, kind_of

_BYTES_A_TOKEN = 4


class Limits(NamedTuple):
    fewest_texts: int
    most_tokens: int
    most_passes: int  # Over the corpus. The schedule should end before dev gets worse.
    fewest_steps: int
    measurements: int  # On dev.
    training_share: float  # Of the time left. The rest is for dev, the pool, and a machine's moods.


LIMITS = {"scratch": Limits(100, 64, 25, 300, 15, 0.8), "lm": Limits(20, 128, 5, 40, 1, 0.75)}


def sized_config(
    kind: str, sentences: Sequence[str], minutes: float, mesh: Mesh, seed: int
) -> ConfigDict:
    config = defaults()
    config.data.name, config.backbone.seed = "custom", seed
    if kind == "lm":
        use_language_model(config)
        return config
    tokens = sum(len(sentence.encode()) for sentence in sentences) // _BYTES_A_TOKEN
    backbone = config.backbone

    def lacks(enough_tokens: int, enough_minutes: int) -> bool:
        return tokens < enough_tokens or (meshes.is_cpu(mesh) and minutes < enough_minutes)

    if lacks(*tuning.FULL_SIZE_FROM):
        use_small_backbone(backbone)
    if lacks(*tuning.SMALL_SIZE_FROM):
        backbone.model.update(width=64, gru_units=64, latent_size=32, layers=1, mlp_width=256)
        backbone.batch_size = 64
    vocab_size = min(max(tokens // tuning.TOKENS_PER_SUBWORD, 500), backbone.vocab_size)
    backbone.update(vocab_size=vocab_size, eval_sentences=500)
    return config


def as_stamped(config: ConfigDict) -> dict[str, Any]:
    """A sized config as the first release wrote it.

    Its hash names the folder of a run's checkpoints, which any later version must find again.
    """
    found = config.to_dict()
    sampling = dict(scale=0.55, noise=0.7, drafts=10, strictness=0.15)
    sampling.update(temperature=0.0, min_p=0.0, phrase_bonus=0.0)
    if kind_of(config.backbone) == "lm":
        sampling.update(scale=0.62, noise=0.3, temperature=1.0, min_p=0.05, most_scale=1.25)
    found["backbone"]["model"].pop("authors_layers", None)
    found["ours"].update(gate_noise=1.2, self_training=3.0, batch_size=64, steps=500)
    found["ours"]["sampling"] = sampling
    return found


def set_steps(settings: ConfigDict, steps: int, limits: Limits) -> None:
    programs = math.ceil(steps / limits.measurements / settings.log_every)
    settings.update(steps=steps, eval_every=max(programs, 5) * settings.log_every)


def steps_until(
    deadline: float,
    corpus: Corpus,
    tokenizer: Tokenizer,
    config: ConfigDict,
    mesh: Mesh,
    limits: Limits,
) -> int:
    """Times a few steps. `deadline` is by `time.monotonic`."""
    console.note("Timing this machine.")
    config.backbone.steps = config.backbone.log_every
    job, _ = TRAINABLE[kind_of(config.backbone)].training_job(corpus, tokenizer, config, mesh)

    times = [time.monotonic()]
    advance, state = job.compiled(mesh), job.initial_state(mesh)
    for _ in range(2):
        state, _ = jax.block_until_ready(advance(state, job.batches_from(mesh, 0), job.log_every))
        times.append(time.monotonic())
    starting = times[1] - times[0]
    stepping = (times[2] - times[1]) / job.log_every
    left = deadline - times[-1] - 2 * starting  # It compiles again, and more for dev.
    affordable = int(limits.training_share * left / stepping)
    fewest = limits.fewest_steps
    if affordable < fewest:
        console.note(f"Warning: the time is too short. It takes {fewest} steps all the same.")
    enough = limits.most_passes * corpus.size("train") // config.backbone.batch_size
    return max(fewest, min(affordable, enough))
