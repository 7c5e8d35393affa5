"""A user's own texts as a corpus. It lies in memory, and needs no TFDS."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from ppvae_jax.data.corpus import Row
from ppvae_jax.data.words import sentence_of
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import console
from ppvae_jax.tables.table import Table

_MOST_DEV = 2_000
_SPLIT_OF = ("test", "train", "train", "dev", "train", "test", *["train"] * 4)  # A label's nth row.
_FEWEST = 4  # Rows of a label, so that each split has one.


class OwnCorpus:
    """A `Corpus`. The label of a row that has none is empty."""

    def __init__(self, splits: Mapping[str, list[Row]]):
        self._splits, digest = splits, hashlib.sha256()
        for text, label in itertools.chain(*splits.values()):
            digest.update(f"{text}\0{label}\0".encode())
        self.fingerprint = digest.hexdigest()[:16]
        self.labels = tuple(sorted({row.label for row in splits["test"]}))

    @classmethod
    def unlabelled(cls, sentences: list[str]) -> "OwnCorpus":
        """The sentences must be distinct and shuffled. A twentieth are held out as dev."""
        rows, dev = [Row(s, "") for s in sentences], min(_MOST_DEV, len(sentences) // 20)
        return cls({"train": rows[dev:], "dev": rows[:dev], "test": []})

    @classmethod
    def of_table(cls, table: Table, max_words: int) -> "OwnCorpus":
        """Each label's rows go 70% to train, 10% to dev and 20% to test. Unlabelled ones train."""
        if not table.labels:
            raise UserError(f"{table.name} has no labels. Name them with data.label_column.")
        first: dict[str, Row] = {}
        for row in map(Row, table.texts, table.labels):
            sentence = sentence_of(row.text)
            if 0 < len(sentence.split()) <= max_words and not first.setdefault(sentence, row).label:
                first[sentence] = row
        if left_out := len(table.texts) - len(first):
            console.note(f"{left_out:,} texts are repeats, or have over {max_words} words.")

        rows = list(first.values())
        turns = {label: itertools.cycle(_SPLIT_OF) for _, label in rows if label}
        splits: dict[str, list[Row]] = {"train": [], "dev": [], "test": []}
        for i in np.random.default_rng(0).permutation(len(rows)):
            splits[next(turns[rows[i].label]) if rows[i].label else "train"].append(rows[i])
        if rare := sorted(set(table.by_label()) - {row.label for row in splits["dev"]}):
            raise UserError(
                f"In {table.name}, {len(rare)} label(s) have under {_FEWEST} usable rows, such as "
                f"{rare[0]!r}. Add rows, or clear those labels."
            )
        return cls(splits)

    def read(self, split: str) -> Iterator[Row]:
        return iter(self._splits[split])

    def size(self, split: str) -> int:
        return len(self._splits[split])
