"""A published tokenizer, cut down to its commonest tokens and a corpus's, with our special ids."""

import collections
import itertools
import json
import pathlib
from collections.abc import Iterable

import tokenizers

from ppvae_jax.backbone.published import hub
from ppvae_jax.data import words
from ppvae_jax.data.tokenizer import SPECIAL, Tokenizer

_SPACE = "\N{LATIN CAPITAL LETTER G WITH DOT ABOVE}"  # As a vocabulary of bytes spells it.
_SAMPLE = 100_000  # Sentences whose tokens are kept.
_BYTES = tokenizers.decoders.ByteLevel()


class CutTokenizer(Tokenizer):
    """Reads and writes text as it is typed, on one line."""

    def __init__(self, json: str):
        super().__init__(json)
        vocabulary = self._tokenizer.get_vocab()
        self.tokens = sorted(vocabulary, key=vocabulary.__getitem__)
        self.texts = [_BYTES.decode([token]) for token in self.tokens]
        self.writable, self.space = sum(map(_is_writable, self.tokens)), vocabulary[_SPACE]

    @classmethod
    def of(cls, folder: pathlib.Path, sentences: Iterable[str], size: int) -> "CutTokenizer":
        """Keeps the first `size` tokens, the sentences', and all that those are merged from.

        So it cuts these sentences just as the whole one does, and can still spell any other.
        """
        whole = hub.tokenizer(folder)
        spec = json.loads(whole.to_str())
        ids, merges = spec["model"]["vocab"], spec["model"]["merges"]
        parts = collections.defaultdict[str, list[str]](list)
        for pair in merges:  # In Llama 3, several give one token.
            parts["".join(pair)] += pair
        texts = list(map(_one_line, itertools.islice(sentences, _SAMPLE)))
        new = {token for each in whole.encode_batch(texts) for token in each.tokens if token in ids}
        new |= {token for token, i in ids.items() if i < size or token not in parts}
        kept: set[str] = set()
        while new:
            kept |= new
            new = {part for token in new for part in parts.get(token, ())} - kept
        kept -= {token["content"] for token in spec["added_tokens"] if token["special"]}
        order = sorted(kept, key=lambda t: (not _is_writable(t), ids[t]))
        spec["model"]["vocab"] = {token: i for i, token in enumerate([*SPECIAL, *order])}
        spec["model"]["merges"] = [pair for pair in merges if "".join(pair) in kept]
        spec.update(added_tokens=[], post_processor=None, padding=None, truncation=None)
        return cls(json.dumps(spec, ensure_ascii=False))

    def extends_a_word(self) -> list[bool]:
        return list(map(words.extends_a_word, self.texts))

    def read(self, text: str) -> str:
        return _one_line(text)

    def write(self, decoded: str) -> str:
        return decoded.strip()


class CutWordTokenizer(CutTokenizer):
    """That of a format 1 folder, whose GPT-2 learned from `Words` with their capitals guessed."""

    def __init__(self, json: str, hides_numbers: bool):
        super().__init__(json)
        self._hides_numbers = hides_numbers

    def read(self, text: str) -> str:
        return words.natural(words.sentence_of(text, self._hides_numbers), fill_numbers=False)

    def write(self, decoded: str) -> str:
        return words.sentence_of(decoded)


def _one_line(text: str) -> str:
    return " ".join(words.as_typed(text).split())


def _is_writable(token: str) -> bool:
    """Not a line break or the like, and not part of a character."""
    text = _BYTES.decode([token])
    return text.isprintable() and "\N{REPLACEMENT CHARACTER}" not in text
