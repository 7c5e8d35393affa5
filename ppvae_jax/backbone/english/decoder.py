"""A `Decoder` that is never trained. A latent chooses which examples a language model is shown."""

import dataclasses
import functools
import itertools
import pathlib
from collections.abc import Callable, Sequence

import numpy as np
import tokenizers
from jax.sharding import Mesh

from ppvae_jax import tuning
from ppvae_jax.backbone.english.completing import Completer
from ppvae_jax.backbone.english.prompts import Prompted, render
from ppvae_jax.backbone.processors import Beginning, Processor
from ppvae_jax.backbone.protocols import Batch, BatchSizes, Coverage, Encoder
from ppvae_jax.backbone.published import hub
from ppvae_jax.backbone.strategy import GREEDY, Strategy, drawing
from ppvae_jax.data import words
from ppvae_jax.errors import CONTROL, UserError
from ppvae_jax.runtime import mesh as meshes

_MAX_TOKENS, _PROMPT_TOKENS = 128, 400  # Of a text, and of all the examples in a prompt.
_TOKEN_BYTES = 5  # Few texts have more to a token.
_CPU_PROMPTS, _ACCELERATOR_PROMPTS = 16, 128  # In one call.


class PromptedDecoder(Prompted):
    def __init__(
        self, find: Callable[[], pathlib.Path], encoder: Encoder, mesh: Mesh, precision: str
    ):
        """`find` gives the model's folder. Only `decode` calls it: `plug` and `score` need none."""
        super().__init__(encoder)
        self._find, self._loading = functools.cache(find), (mesh, precision)
        step = tuning.DRAFTS_PER_PROMPT
        most = _CPU_PROMPTS if meshes.is_cpu(mesh) else _ACCELERATOR_PROMPTS
        self.batch_sizes = BatchSizes(2 * step, most * step)

    def decode(self, batch: Batch, strategy: Strategy = GREEDY) -> list[str]:
        """A text that was cut off, or has half a character, comes back empty."""
        if strategy.beams > 1:
            raise UserError("english has no beam search. Leave out the beams.")
        beginning = " ".join(strategy.beginning.split())
        if len(self._ids(beginning)) >= _MAX_TOKENS:
            raise UserError(f"The beginning is too long. It must have under {_MAX_TOKENS} tokens.")
        shown = list(self._choose(batch))
        lists = ([*each.rivals, (each.topic, each.examples)] for each in shown)
        prompts = [self._ids(render(x, beginning, strategy.wanted), as_prompt=True) for x in lists]
        prompt_N = np.arange(len(shown)).repeat([each.drafts for each in shown])
        limits = [self._limit(each.examples) for each in shown]
        uniform_NxT = np.stack(
            [np.random.default_rng(s).random(max(limits), "float32") for s in batch.seed_N]
        )
        written = self._completer.complete(
            prompts,
            prompt_N,
            uniform_NxT,
            self._processors(strategy),
            *self._stops_and_bans,
        )
        return [
            self._text(ids[: limits[p]], shown[p].examples, beginning)
            for ids, p in zip(written, prompt_N, strict=True)
        ]

    def coverage(self, texts: Sequence[str]) -> Coverage:
        """An estimate, which takes no tokenizer."""
        length_N = np.array([len(text.encode()) / _TOKEN_BYTES for text in texts])
        return Coverage(length_N / _MAX_TOKENS, *np.zeros((2, len(texts))))

    @functools.cached_property
    def _completer(self) -> Completer:
        return Completer(self._find(), *self._loading)

    @functools.cached_property
    def _tokenizer(self) -> tokenizers.Tokenizer:
        return hub.tokenizer(self._find())

    @functools.cached_property
    def _tokens(self) -> list[str]:
        """The text of each. That of a special token is empty."""
        return self._continuations([[i] for i in range(self._completer.vocab_size)])

    @functools.cached_property
    def _stops_and_bans(self) -> tuple[np.ndarray, np.ndarray]:
        """A line break or a special token ends a text, and other control characters are banned."""
        stop_V = np.array([not text or "\n" in text for text in self._tokens])
        return stop_V, np.array([bool(CONTROL.search(text)) for text in self._tokens]) & ~stop_V

    def _processors(self, strategy: Strategy) -> tuple[Processor, ...]:
        bonus = tuning.PROMPTED_WORD_BONUS * max(len(strategy.wanted) - 1, 0)
        wording = strategy.wording(self._ids, len(self._tokens), bonus)
        if strategy.wanted:
            strategy = dataclasses.replace(strategy, min_p=max(strategy.min_p, tuning.WORDS_MIN_P))
        banned_V = self._extends_a_word_V & words.ends_a_word(strategy.beginning)
        return *wording, Beginning.of([], 1, banned_V), *drawing([strategy])

    @functools.cached_property
    def _extends_a_word_V(self) -> np.ndarray:
        return np.array(list(map(words.extends_a_word, self._tokens)))

    def _limit(self, examples: Sequence[str]) -> int:
        """The most tokens of a draft. There are just two limits, so few shapes are compiled."""
        long = any(len(self._ids(text)) > _MAX_TOKENS // 4 for text in examples)
        return _MAX_TOKENS if long else _MAX_TOKENS // 2

    def _fitting(self, examples: list[str]) -> list[str]:
        shown = [self._tokenizer.decode(self._ids(text)[:_MAX_TOKENS]) for text in examples]
        fits = np.cumsum([len(self._ids(text)) for text in shown]) <= _PROMPT_TOKENS
        return list(itertools.compress(shown, fits))

    def _text(self, ids: list[int], examples: Sequence[str], beginning: str) -> str:
        line = self._continuations([ids])[0].partition("\n")[0]
        if not self._stops_and_bans[0][ids[-1]] or "\N{REPLACEMENT CHARACTER}" in line:
            return ""
        return (beginning + words.in_case_of(examples, CONTROL.sub(" ", line))).strip()

    def _continuations(self, rows: Sequence[list[int]]) -> list[str]:
        """Their texts as they read after a word. SentencePiece drops a space at a text's start."""
        word = self._ids("a")
        texts = self._tokenizer.decode_batch([word + ids for ids in rows])
        return [text.partition("a")[2] for text in texts]

    def _ids(self, text: str, as_prompt: bool = False) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=as_prompt).ids
