"""A corpus tokenised once into a file of packed rows, and batches drawn by seed and step."""

import dataclasses
import functools
import itertools
import json
import math
import pathlib
from collections.abc import Iterable, Sequence

import filelock
import numpy as np

from ppvae_jax.data import packing
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import atomic
from ppvae_jax.runtime.job import Batches

_CHUNK = 20_000  # Sentences in memory at once.
Shape = int | tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Rows:
    """A file of `count` packed rows, each of `width` int32 tokens and up to `slots` sentences."""

    path: pathlib.Path
    count: int
    width: int
    slots: int
    sentences: int
    too_long: int  # Sentences that were left out.

    def read(self, index: np.ndarray) -> np.ndarray:
        """The rows at `index`, with one more axis of `width`. An index of -1 is all padding."""
        # Mapped anew each time, so that pages once read do not stay in this process's memory.
        rows = np.memmap(self.path, np.int32, "r", shape=(self.count, self.width))
        return np.where(index[..., None] < 0, packing.PAD, rows[index])

    def batches(self, sentences: int, seed: int, per_step: int = 1) -> Batches:
        """For each step [R, per_step, width], where R rows hold about so many sentences."""
        rows = max(1, round(sentences * self.count / self.sentences))
        index = functools.partial(batch_index, self.count, (rows, per_step), seed)
        return Batches(index, self.read)


def cached_rows(
    path: pathlib.Path, sentences: Iterable[str], tokenizer: Tokenizer, max_tokens: int
) -> Rows:
    """The rows at `path`. Only if they are not there yet is `sentences` read, to write them.

    A sentence of more than `max_tokens` is left out, and counted.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    header = path.with_suffix(".json")  # Comes last, and so marks the rows as whole.
    with filelock.FileLock(path.with_suffix(".lock")):
        if not (header.exists() and path.exists()):
            header.unlink(missing_ok=True)
            atomic.write_json(header, _write_rows(path, sentences, tokenizer, max_tokens))
    return Rows(path, **json.loads(header.read_text()))


def _write_rows(
    path: pathlib.Path, sentences: Iterable[str], tokenizer: Tokenizer, max_tokens: int
) -> dict[str, int]:
    stream = iter(sentences)
    count = total = too_long = width = slots = 0
    with path.open("wb") as file:
        while chunk := tokenizer.encode(list(itertools.islice(stream, _CHUNK))):
            ids = [sentence for sentence in chunk if len(sentence) - 1 <= max_tokens]
            too_long += len(chunk) - len(ids)
            if not ids:
                continue
            if not width:
                width, slots = row_shape(ids, max_tokens)
            rows = packing.pack(ids, width, slots)
            file.write(rows.tobytes())
            count, total = count + len(rows), total + len(ids)
    if not total:
        raise UserError(f"No sentence is within backbone.max_tokens, which is {max_tokens}.")
    return dict(count=count, width=width, slots=slots, sentences=total, too_long=too_long)


def row_shape(ids: Sequence[Sequence[int]], max_tokens: int) -> tuple[int, int]:
    """The width of a packed row, and the most sentences in one.

    About three sentences fill a row well, and keep attention and the GRU short.
    """
    mean = float(np.mean([len(sentence) for sentence in ids]))
    width = 8 * max(round(3 * mean / 8), math.ceil((max_tokens + 1) / 8))
    return width, math.ceil(1.1 * width / mean)


def from_table(table: np.ndarray, shape: Shape, seed: int) -> Batches:
    """Of rows that are in memory. The table's last row is padding."""
    return Batches(functools.partial(batch_index, len(table) - 1, shape, seed), table.__getitem__)


def batch_index(count: int, shape: Shape, seed: int, step: int) -> np.ndarray:
    """Which of `count` items make up a step's batch. An epoch visits each item once."""
    size = np.prod(shape)
    epoch, place = np.divmod(step * size + np.arange(size), count)
    index = np.concatenate([_order(count, seed, e)[place[epoch == e]] for e in np.unique(epoch)])
    return index.reshape(shape)


@functools.lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(np.arange(count, dtype=np.int32))
