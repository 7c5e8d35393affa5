"""How a latent steers a decoder that is never trained: it chooses the examples of a prompt.

For a base language model, a prompt is a list to go on with: a heading, then one text a line.
"""

import collections
import functools
import itertools
import re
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
# Shown before a condition that has no examples, so that the model writes what is said in a
# situation, and does not describe it. These are model-written.
_DEMONSTRATION = """\
Topic: a guest says that their hotel room is too noisy
Examples:
- I can't sleep with all this noise, can I have another room?
- The people next door have been shouting all night.
- Is there a quieter room available?

Topic: a headline about rising food prices
Examples:
- Bread and milk cost more for a sixth month in a row
- Shoppers cut back as grocery bills soar

Topic: a shopper asks how to return an item
Examples:
- How do I send these shoes back?
- I bought the wrong size and would like to return it.
- What do I need to do to get a return label?

"""

# Shown in its place if texts must have some words, so that the model takes those for a detail.
_WORDS_DEMONSTRATION = """\
Topic: a guest says that their hotel room is too noisy
Examples:
- (use: wedding) I have a wedding in the morning, so can you move me somewhere quieter?
- (use: Paris, baby) The people next door in my Paris hotel keep waking my baby.

Topic: a shopper asks how to return an item
Examples:
- (use: sister) Can I return a jacket that my sister bought for me?
- (use: train station) I got these shoes at the train station, how do I send them back?

"""
_WORD = re.compile(f"{words.CHARACTER}+")
_SHORT = 3  # Letters of a word that is hardly a detail.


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
    reads_its_ids = False

    def __init__(self, encoder: Encoder):
        self._encoder = encoder
        self._examples = functools.lru_cache(_PROMPTS)(self._read)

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
        rng = np.random.default_rng(seed)
        examples = self._nearest(prompt, z_Z, tuning.EXAMPLES_PER_PROMPT, rng)
        rivals = []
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


def render(shown: Shown, beginning: str, wanted: Sequence[str]) -> str:
    """A base model's prompt. It ends in the `beginning` of one more example of the topic.

    If that is to have `wanted` words, each example follows as many of its own, as a pattern.
    """
    lines = []
    for topic, texts in [*shown.rivals, (shown.topic, shown.examples)]:
        lines += ["", f"Topic: {topic}", "Examples:"]
        lines += [_item(text, _details(text, [topic, *texts])[: len(wanted)]) for text in texts]
    lists = "\n".join(" ".join(line.split()) for line in [*lines[1:], _item(beginning, wanted)])
    if wanted:
        return _WORDS_DEMONSTRATION + lists
    return lists if shown.examples else _DEMONSTRATION + lists


def _item(text: str, keywords: Sequence[str]) -> str:
    return f"- (use: {', '.join(keywords)}) {text}" if keywords else f"- {text}"


def _details(text: str, others: Sequence[str]) -> list[str]:
    """Its words: first those that the `others` have least, and of those the later ones."""
    counts = collections.Counter(_WORD.findall(" ".join(others).lower()))
    found = dict.fromkeys(reversed(_WORD.findall(text)))
    return sorted(found, key=lambda word: (len(word) <= _SHORT, counts[word.lower()]))
