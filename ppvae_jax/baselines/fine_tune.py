"""Fine-tuning (section 6.4): the backbone's own training, continued on one condition's examples."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from ml_collections import ConfigDict

from ppvae_jax.backbone.scratch.kind import Autoencoder
from ppvae_jax.backbone.scratch.step import Pretrainer, State
from ppvae_jax.baselines.train import example_rows
from ppvae_jax.data import batches
from ppvae_jax.runtime.job import Job


def fine_tuning_job(
    backbone: Autoencoder, examples: Sequence[str], settings: ConfigDict, seed: int
) -> Job:
    """`settings` is `config.fine_tune`, with the backbone's `loss` settings added."""
    trainer = Pretrainer(backbone.module, ConfigDict({**settings, "optimizer": "adam"}), slots=1)
    shape = settings.batch_size, trainer.batches_per_step

    def init(params: Any, seed: jax.Array) -> State:
        return dataclasses.replace(trainer.init(seed), params=params)

    return Job(
        name="fine-tune",
        init=Partial(init, backbone.params, np.uint32(seed)),
        step=Partial(trainer.step),
        steps=settings.steps,
        log_every=10,
        batches=batches.from_table(example_rows(backbone, examples), shape, seed),
    )
