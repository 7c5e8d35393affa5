"""A `Decoder` that is never trained. A latent chooses which examples a language model is shown."""

import dataclasses
import functools
import itertools
import pathlib
from collections.abc import Callable, Sequence

import numpy as np
from jax.sharding import Mesh

from ppvae_jax import tuning
from ppvae_jax.backbone.english.engine import Completer
from ppvae_jax.backbone.english.prompts import Prompted, render
from ppvae_jax.backbone.processors import Beginning, Processor
from ppvae_jax.backbone.protocols import Batch, BatchSizes, Coverage, Encoder
from ppvae_jax.backbone.published import hub, llama
from ppvae_jax.backbone.strategy import GREEDY, Strategy, drawing
from ppvae_jax.data import words
from ppvae_jax.errors import CONTROL, UserError
from ppvae_jax.runtime import mesh as meshes

_MAX_TOKENS, _PROMPT_TOKENS = 128, 400  # Of a text, and of all the examples in a prompt.
_TOKEN_BYTES = 5  # Few texts have more to a token.
_CPU_PROMPTS, _ACCELERATOR_PROMPTS = 16, 128  # In one call.


class Vocabulary:
    """A model's tokenizer, and what each of its V tokens does to a line of text."""

    def __init__(self, folder: pathlib.Path):
        self.tokenizer = hub.tokenizer(folder)
        self.size = llama.read_config(folder).vocab_size  # It may be more than the tokenizer's.
        texts = self.continuations([[i] for i in range(self.size)])  # A special token's is empty.
        self.stop_V = np.array([not text or "\n" in text for text in texts])
        self.control_V = np.array([bool(CONTROL.search(text)) for text in texts]) & ~self.stop_V
        self.extends_a_word_V = np.array(list(map(words.extends_a_word, texts)))

    def encode(self, text: str) -> list[int]:
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def continuations(self, rows: Sequence[list[int]]) -> list[str]:
        """Their texts as they read after a word. SentencePiece drops a space at a text's start."""
        word = self.encode("a")
        texts = self.tokenizer.decode_batch([word + ids for ids in rows])
        return [text.partition("a")[2] for text in texts]


class PromptedDecoder(Prompted):
    def __init__(
        self, find: Callable[[], pathlib.Path], encoder: Encoder, mesh: Mesh, precision: str
    ):
        """`find` gives the model's folder. Only `decode` calls it: `plug` and `score` need none."""
        super().__init__(encoder)
        self._find = functools.cache(find)
        self._mesh, self._precision = mesh, precision
        step = tuning.DRAFTS_PER_PROMPT
        most = _CPU_PROMPTS if meshes.is_cpu(mesh) else _ACCELERATOR_PROMPTS
        self.batch_sizes = BatchSizes(2 * step, most * step)

    def decode(self, batch: Batch, strategy: Strategy = GREEDY) -> list[str]:
        """A text that was cut off, or has half a character, comes back empty."""
        if strategy.beams > 1:
            raise UserError("english has no beam search. Leave out the beams.")
        beginning = " ".join(strategy.beginning.split())
        if len(self._vocabulary.encode(beginning)) >= _MAX_TOKENS:
            raise UserError(f"The beginning is too long. It must have under {_MAX_TOKENS} tokens.")
        shown = list(self._choose(batch))
        texts = (render(each, beginning, strategy.wanted) for each in shown)
        prompts = [self._vocabulary.tokenizer.encode(text).ids for text in texts]
        prompt_N = np.arange(len(shown)).repeat([each.drafts for each in shown])
        limits = [self._limit(each.examples) for each in shown]
        uniform_NxT = np.stack(
            [np.random.default_rng(s).random(max(limits), "float32") for s in batch.seed_N]
        )
        processors, stop_V = self._processors(strategy), self._vocabulary.stop_V
        written = self._completer.complete(prompts, prompt_N, uniform_NxT, processors, stop_V)
        return [
            self._text(ids[: limits[p]], shown[p].examples, beginning)
            for ids, p in zip(written, prompt_N, strict=True)
        ]

    def coverage(self, texts: Sequence[str]) -> Coverage:
        """An estimate, which takes no tokenizer."""
        length_N = np.array([len(text.encode()) / _TOKEN_BYTES for text in texts])
        return Coverage(length_N / _MAX_TOKENS, *np.zeros((2, len(texts))))

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._find())

    @functools.cached_property
    def _completer(self) -> Completer:
        return Completer(self._find(), self._mesh, self._precision)

    def _processors(self, strategy: Strategy) -> list[Processor]:
        vocabulary = self._vocabulary
        bonus = tuning.PROMPTED_WORD_BONUS * max(len(strategy.wanted) - 1, 0)
        wanted, bias = strategy.wording(vocabulary.encode, vocabulary.size, bonus)
        bias.bias_V[vocabulary.control_V] = -np.inf
        if strategy.wanted:
            strategy = dataclasses.replace(strategy, min_p=max(strategy.min_p, tuning.WORDS_MIN_P))
        banned_V = vocabulary.extends_a_word_V & words.ends_a_word(strategy.beginning)
        return [wanted, bias, Beginning.of([], 1, banned_V), *drawing([strategy])]

    def _limit(self, examples: Sequence[str]) -> int:
        """The most tokens of a draft. There are just two limits, so few shapes are compiled."""
        long = any(len(self._vocabulary.encode(text)) > _MAX_TOKENS // 4 for text in examples)
        return _MAX_TOKENS if long else _MAX_TOKENS // 2

    def _fitting(self, examples: list[str]) -> list[str]:
        encode, decode = self._vocabulary.encode, self._vocabulary.tokenizer.decode
        shown = [decode(encode(text)[:_MAX_TOKENS]) for text in examples]
        fits = np.cumsum([len(encode(text)) for text in shown]) <= _PROMPT_TOKENS
        return list(itertools.compress(shown, fits))

    def _text(self, ids: list[int], examples: Sequence[str], beginning: str) -> str:
        line = self._vocabulary.continuations([ids])[0].partition("\n")[0]
        if not self._vocabulary.stop_V[ids[-1]] or "\N{REPLACEMENT CHARACTER}" in line:
            return ""
        return (beginning + words.in_case_of(examples, CONTROL.sub(" ", line))).strip()
