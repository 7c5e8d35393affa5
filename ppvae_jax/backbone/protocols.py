"""What a backbone is to the rest of the package: an `Encoder` and a `Decoder`, of any kind.

Shapes: N texts, and latents of size Z. A text is as it was typed, or it is `Words`.
"""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import chex
import numpy as np
from jax.sharding import Mesh

from ppvae_jax.backbone.strategy import GREEDY, Strategy
from ppvae_jax.data import hashes, keywords, words
from ppvae_jax.data.examples import Prompt
from ppvae_jax.data.words import NUMBER, Words, sentence_of
from ppvae_jax.runtime import files


@dataclasses.dataclass(frozen=True, eq=False)
class Summary:
    """What a backbone keeps of its corpus, so that later work needs none. No text can be read."""

    pool_PxZ: np.ndarray  # Latents of texts that the backbone made up.
    sentences: np.ndarray  # The hashes of the training texts,
    words: np.ndarray  # and of their words. With none, every word is known.

    @functools.cached_property
    def hides_numbers(self) -> bool:
        return bool(hashes.contains(self.words, [NUMBER])[0])

    def words_of(self, text: str) -> Words:
        """As the corpus would have them."""
        return sentence_of(text, self.hides_numbers)

    def made_up_words(self, texts: Sequence[str]) -> np.ndarray:
        """How many words [N] of each the corpus lacks. Subwords can spell such words.

        Only scripts with capitals count, since most others put no spaces between words.
        """
        if not len(self.words):
            return np.zeros(len(texts), int)
        each = [self.words_of(text).split() for text in texts]
        cased = [word for word in set().union(*each) if word.upper() != word.lower()]
        lacking = set(itertools.compress(cased, ~hashes.contains(self.words, cased)))
        return np.array([sum(word in lacking for word in own) for own in each])


class Batch(NamedTuple):
    """What N texts are decoded from. Each has its own seed, so no other has a say in it."""

    z_NxZ: np.ndarray
    seed_N: np.ndarray  # uint32.
    prompts: np.ndarray  # Each one's `Prompt`, or None. If the decoder `needs` them.

    @classmethod
    def of(cls, z_NxZ: Any, seed: int = 0) -> "Batch":
        seed_N = np.random.default_rng(seed).integers(2**32, size=len(z_NxZ), dtype=np.uint32)
        return cls(np.asarray(z_NxZ, np.float32), seed_N, np.full(len(z_NxZ), None))


class BatchSizes(NamedTuple):
    """How many texts to ask a decoder for in one call."""

    first: int  # At most so many the first time, so that the first text comes soon,
    most: int  # and never more than this.


class Coverage(NamedTuple):
    """How far a decoder could write each of N texts."""

    length_N: np.ndarray  # Over the most that it writes. At 1, a text of its own was cut off.
    unwritable_N: np.ndarray  # The share of the tokens that it reads, but never writes.
    new_phrases_N: np.ndarray  # By `Phrases.unseen`. It is 0 if it keeps no phrases.


class Encoder(Protocol):
    @property
    def latent_size(self) -> int: ...

    @property
    def semantic(self) -> bool:
        """Whether texts on unrelated subjects lie far apart, whatever the subjects."""

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Their latents [N, Z], whose entries have a mean square near 1."""


class Decoder(Protocol):
    def needs(self, prompt: Prompt) -> Prompt | None:
        """What must be kept of a condition's texts, for it to write from."""

    @property
    def reach(self) -> float:
        """The share of a gate's margin that its drafts reach, even if that is of ten examples."""

    @property
    def reads_its_ids(self) -> bool:
        """Whether it is a `TokenDecoder` whose own module encodes what it writes, as ids."""

    @property
    def batch_sizes(self) -> BatchSizes: ...

    def decode(self, batch: Batch, strategy: Strategy = GREEDY) -> list[str]:
        """Equation 7: a text for each latent."""

    def coverage(self, texts: Sequence[str]) -> Coverage: ...

    def nll(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's negative log-likelihood [N] as plain language, in nats a token."""

    def flax(self) -> tuple[Any, Any, Any]:
        """For users who want them: its Flax module, that module's variables, and its tokenizer."""


@dataclasses.dataclass(frozen=True, eq=False)
class Stored:
    """A backbone as a model folder holds it. docs/format.md describes each part."""

    manifest: Mapping[str, Any]
    tokenizer_json: str
    arrays: Mapping[str, Any]
    phrases: np.ndarray | None = None  # Packed. Plugins fit the same weights with or without them.

    @functools.cached_property
    def fingerprint(self) -> str:
        """Names these very weights, so that plugins and samples can say whose they are."""
        return files.fingerprint(self.arrays, self.tokenizer_json)

    @property
    def decoder_hashes(self) -> list[Any]:
        """Those of a published decoder of which the fingerprint has nothing, if it has one."""
        base = self.manifest["recipe"].get("base")
        return [base["decoder"]["sha256"]] if base and "params" not in self.arrays else []


@dataclasses.dataclass(frozen=True, eq=False)
class Backbone:
    """A frozen encoder and decoder, ready on `mesh`. What crosses to and from them is checked."""

    encoder: Encoder
    decoder: Decoder
    summary: Summary
    mesh: Mesh
    stored: Stored

    @property
    def blurred(self) -> bool:
        """Whether it trained with blur. Then it takes short latents, and `nll` means something."""
        return bool(self.stored.manifest["recipe"]["backbone"].get("loss", {}).get("blur_share"))

    @property
    def most_words(self) -> float:
        """Of a text of its corpus."""
        return self.stored.manifest["recipe"].get("max_words", np.inf)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        z_NxZ = self.encoder.encode(texts)
        chex.assert_shape(z_NxZ, (len(texts), self.encoder.latent_size))
        return z_NxZ

    def decode(self, batch: Batch, strategy: Strategy = GREEDY) -> list[str]:
        chex.assert_shape(batch.z_NxZ, (len(batch.seed_N), self.encoder.latent_size))
        texts = self.decoder.decode(batch, strategy)
        chex.assert_equal(len(texts), len(batch.seed_N))
        return self.worded(texts, strategy)

    def worded(self, texts: list[str], strategy: Strategy) -> list[str]:
        """Decoded texts, with their beginning and their wanted words as those were typed."""
        if words.sentence_of(strategy.beginning):
            spellings = self.stored.manifest.get("spellings")
            texts = [text and words.begun(strategy.beginning, text, spellings) for text in texts]
        if wanted := strategy.wanted:
            texts = [self._respelled(text, wanted, len(strategy.beginning)) for text in texts]
        return texts

    def as_typed(self, text: str) -> str:
        """A decoded text as a person would write it."""
        return words.as_typed(text, self.stored.manifest.get("spellings"))

    def _respelled(self, text: str, wanted: Sequence[str], given: int) -> str:
        """All but its first `given` characters."""
        typed = self.as_typed(text)
        respelled = functools.partial(keywords.respelled, any_number=self.summary.hides_numbers)
        return typed[:given] + functools.reduce(respelled, wanted, typed[given:])
