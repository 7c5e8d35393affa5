"""Sentences to token ids and back. Ids run from frequent to rare, after the special tokens."""

import collections
import itertools
import json
from collections.abc import Iterable, Sequence

import tokenizers
from tokenizers import decoders

from ppvae_jax.data.words import NUMBER, Words, sentence_of
from ppvae_jax.errors import CONTROL

PAD, END, UNKNOWN = 0, 1, 2
SPECIAL = ("<pad>", "<end>", "<unk>")
_START = "<a start>"  # A word has no space, so no text has this one. It is the last id.
_BYTES = tuple(f"<0x{byte:02X}>" for byte in range(256))
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"  # Begins the first subword of each word.
_SAMPLE = 300_000  # Sentences that subwords are learned from.


class Tokenizer:
    """A vocabulary of whole words or of subwords, kept in the `tokenizers` format.

    It reads any text as `Words`, and writes `Words`.
    """

    def __init__(self, json: str):
        self.json = json
        self._tokenizer = tokenizers.Tokenizer.from_str(json)
        self._tokenizer.encode_special_tokens = True  # Or "a<end>b" would be three words.
        if isinstance(decoder := self._tokenizer.decoder, decoders.Metaspace):
            # A given beginning may have bytes. The JSON stays as it is: it is in the fingerprint.
            self._tokenizer.decoder = decoders.Sequence([decoders.ByteFallback(), decoder])
        vocabulary = self._tokenizer.get_vocab()
        self.size = len(vocabulary)
        self._hides_numbers = NUMBER in vocabulary or _SPACE + NUMBER in vocabulary
        self._subwords = isinstance(self._tokenizer.model, tokenizers.models.BPE)
        # The bytes come last. They are read but never written, so no character comes out broken.
        self.writable = self.size - len(_BYTES) if self._subwords else self.size
        if _START in vocabulary:
            self.writable -= 1
        # The subword that is only a space. With whole words there is none, and END stands in.
        self.space: int = vocabulary.get(_SPACE, END) if self._subwords else END

    @classmethod
    def of_words(cls, sentences: Iterable[str], size: int, start: bool = False) -> "Tokenizer":
        """Keeps the `size` most frequent words (section 5.1). Any other is UNKNOWN.

        With `start`, one more id follows them, which no text has.
        """
        tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token=SPECIAL[UNKNOWN]))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
        trainer = tokenizers.trainers.WordLevelTrainer(
            vocab_size=size + len(SPECIAL), special_tokens=list(SPECIAL), show_progress=False
        )
        tokenizer.train_from_iterator(map(_ordinary, sentences), trainer)
        spec = json.loads(tokenizer.to_str())
        if start:
            spec["model"]["vocab"][_START] = tokenizer.get_vocab_size()
        return cls(json.dumps(spec, ensure_ascii=False))

    @classmethod
    def of_subwords(cls, sentences: Iterable[str], size: int) -> "Tokenizer":
        """Learns `size` subwords by byte-pair encoding. Any other character is read as bytes."""
        sample = list(map(_ordinary, itertools.islice(sentences, _SAMPLE)))
        tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(byte_fallback=True))
        tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(_SPACE)
        tokenizer.decoder = decoders.Metaspace(_SPACE)
        trainer = tokenizers.trainers.BpeTrainer(vocab_size=size, show_progress=False)
        tokenizer.train_from_iterator(sample, trainer)

        # Number the subwords anew, by frequency, as the sampled softmax needs.
        counts: collections.Counter[str] = collections.Counter()
        for word, count in collections.Counter(w for s in sample for w in s.split()).items():
            counts.update(dict.fromkeys(tokenizer.encode(word).tokens, count))
        learned = set(tokenizer.get_vocab()) - {*SPECIAL, *_BYTES}
        tokens = (*SPECIAL, *sorted(learned, key=lambda t: (-counts[t], t)), *_BYTES)
        spec = json.loads(tokenizer.to_str())
        spec["model"]["vocab"] = {token: i for i, token in enumerate(tokens)}
        return cls(json.dumps(spec, ensure_ascii=False))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's ids, closed by END. PAD and END never come from the text itself."""
        encodings = self._tokenizer.encode_batch_fast(list(map(self.read, texts)))
        return [[*(max(i, UNKNOWN) for i in encoding.ids), END] for encoding in encodings]

    def decode(self, ids: Sequence[Sequence[int]]) -> list[str]:
        """Without the special tokens."""
        texts = self._tokenizer.decode_batch([[i for i in row if i > UNKNOWN] for row in ids])
        # A stranger's tokenizer may spell anything.
        return [self.write(CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)) for text in texts]

    def extends_a_word(self) -> list[bool]:
        """For each id, whether it would extend the word before it."""
        tokens = (self._tokenizer.id_to_token(i) or "" for i in range(self.size))
        return [self._subwords and not t.startswith((_SPACE, *SPECIAL)) for t in tokens]

    def read(self, text: str) -> str:
        """A text in the form that the vocabulary was learned from."""
        return sentence_of(text, self._hides_numbers)

    def write(self, decoded: str) -> str:
        """The text that joined tokens spell."""
        return Words(" ".join(decoded.split()))


def _ordinary(sentence: str) -> str:
    """A corpus may spell out a special token, which must not get a second id."""
    return " ".join(word for word in sentence_of(sentence).split() if word not in SPECIAL)
