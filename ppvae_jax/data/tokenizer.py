"""Sentences to token ids and back."""

from collections.abc import Iterable, Sequence

import tokenizers

PAD, END, UNKNOWN = 0, 1, 2
_SPECIAL = ("<pad>", "<end>", "<unk>")


class Tokenizer:
    """A vocabulary of whole words, the most frequent first, kept in the `tokenizers` format."""

    def __init__(self, json: str):
        self.json = json
        self._tokenizer = tokenizers.Tokenizer.from_str(json)
        self._tokenizer.encode_special_tokens = True  # Or "a<end>b" would be three words.
        self.size: int = self._tokenizer.get_vocab_size()

    @classmethod
    def train(cls, sentences: Iterable[str], words: int) -> "Tokenizer":
        """Keeps the `words` most frequent words (section 5.1), after the special tokens."""
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token=_SPECIAL[UNKNOWN]))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        trainer = tokenizers.trainers.WordLevelTrainer(
            vocab_size=words + len(_SPECIAL), special_tokens=list(_SPECIAL), show_progress=False
        )
        # A corpus may spell out a special token, which must not get a second id.
        ordinary = (" ".join(w for w in s.split() if w not in _SPECIAL) for s in sentences)
        tokenizer.train_from_iterator(ordinary, trainer)
        return cls(tokenizer.to_str())

    def encode(self, sentences: Sequence[str]) -> list[list[int]]:
        """Each sentence's ids, closed by END. PAD and END never come from the text itself."""
        encodings = self._tokenizer.encode_batch_fast(sentences)
        return [[*(max(i, UNKNOWN) for i in encoding.ids), END] for encoding in encodings]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        """Words separated by spaces, without the special tokens."""
        return self._tokenizer.decode_batch(ids)
