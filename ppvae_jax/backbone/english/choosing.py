"""How a latent steers a decoder that is never trained: it chooses the examples that are shown."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, NoReturn

import numpy as np

from ppvae_jax import tuning
from ppvae_jax.backbone.protocols import Batch, Encoder
from ppvae_jax.data import words
from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.privacy import Details
from ppvae_jax.errors import UserError

_PROMPTS = 256  # Conditions whose examples' latents are kept in memory.


class Shown(NamedTuple):
    """What one prompt shows. The examples are disguised."""

    topic: str
    examples: list[str]
    rivals: list[tuple[str, list[str]]]  # The same of a condition that it is not, if there is one.
    drafts: int  # That are written from it.
    seed: int


class Prompted:
    """What the two decoders of `english` have in common: they write from examples."""

    reach = 1.0

    def __init__(self, encoder: Encoder):
        self._encoder, self._examples = encoder, functools.lru_cache(_PROMPTS)(self._read)

    def needs(self, prompt: Prompt) -> Prompt:
        return prompt

    def flax(self) -> NoReturn:
        raise UserError(
            "english prompts a published model, so it has no Flax module of its own, and cannot "
            "rewrite texts. Use a backbone from ppvae pretrain."
        )

    def nll(self, texts: Sequence[str]) -> NoReturn:
        self.flax()

    def _fitting(self, examples: list[str]) -> list[str]:
        """As much of some examples as a prompt has room for."""
        return examples

    def _choose(self, batch: Batch) -> Iterator[Shown]:
        """A few drafts of a condition share a prompt, whose examples the first's latent chooses."""
        for prompt, run in itertools.groupby(range(len(batch.prompts)), batch.prompts.__getitem__):
            if prompt is None:
                raise UserError(
                    "english writes from a condition's examples or description, not from a latent "
                    "alone. Give it a condition with ppvae plug, and ask for that."
                )
            places = list(run)
            for n in places[:: tuning.DRAFTS_PER_PROMPT]:
                drafts = min(tuning.DRAFTS_PER_PROMPT, places[-1] + 1 - n)
                yield self._shown(prompt, batch.z_NxZ[n], drafts, int(batch.seed_N[n]))

    def _shown(self, prompt: Prompt, z_Z: np.ndarray, drafts: int, seed: int) -> Shown:
        rng, rivals = np.random.default_rng(seed), []
        examples = self._nearest(prompt, z_Z, tuning.EXAMPLES_PER_PROMPT, rng)
        if prompt.rivals:
            rival = prompt.rivals[int(rng.integers(len(prompt.rivals)))]
            anywhere_Z = rng.normal(size=len(z_Z))
            rivals = [(rival.topic, self._nearest(rival, anywhere_Z, tuning.RIVAL_EXAMPLES, rng))]
        return Shown(prompt.topic, examples, rivals, drafts, seed)

    def _nearest(
        self, prompt: Prompt, z_Z: np.ndarray, count: int, rng: np.random.Generator
    ) -> list[str]:
        """The examples nearest to the latent. The nearest comes last, where it counts most.

        That is by direction from their centre, or the most typical few would nearly always win.
        """
        texts, latents_NxZ, details = self._examples(prompt)
        centre_Z = latents_NxZ.sum(axis=0) / max(len(texts), 1)
        away_NxZ = latents_NxZ - centre_Z
        along_N = away_NxZ @ (z_Z - centre_Z) / np.linalg.norm(away_NxZ, axis=1).clip(1e-6)
        nearest = np.argsort(-along_N, kind="stable")[:count]
        shown = self._fitting([texts[i] for i in nearest])
        return [details.disguised(text, rng) for text in shown][::-1]

    def _read(self, prompt: Prompt) -> tuple[list[str], np.ndarray, Details]:
        """Its examples, their latents, and what in them is to be disguised."""
        texts = list(map(words.as_typed, prompt.texts))
        return texts, self._encoder.encode(texts), Details(texts, prompt.topic)
