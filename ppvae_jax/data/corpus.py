"""What a corpus is, and opening one by its name.

TFDS is slow to import and reads its files only on Linux, so it is imported on first use.
"""

import importlib.util
import pathlib
import pkgutil
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from ppvae_jax.data import corpora
from ppvae_jax.errors import UserError

_LAYOUT = "docs/data.md shows what --config.data.dir should hold."


class Row(NamedTuple):
    text: str
    label: str


class Corpus(Protocol):
    """Sentences in the splits "train", "dev" and "test". `fingerprint` changes when they do."""

    fingerprint: str
    labels: tuple[str, ...]

    def read(self, split: str) -> Iterator[Row]:
        """Streams a split, in a shuffled order that is the same every time and everywhere."""

    def size(self, split: str) -> int: ...


def open_corpus(
    name: str, source_dir: str | None, cache_dir: pathlib.Path, max_words: int
) -> Corpus:
    """Prepares a corpus in `cache_dir`, or reuses it if it is there.

    The source files are read from `source_dir/name`, or downloaded if `source_dir` is None.
    """
    if not importlib.util.find_spec("array_record"):
        raise UserError(
            f"Preparing the {name} corpus needs the package array-record, which is only for Linux. "
            "Install it there, or use a config that needs no corpus, such as configs/yelp.py."
        )
    return builder_of(name).open(name, source_dir, cache_dir, max_words)


def builder_of(name: str) -> Any:
    """A subclass of `CorpusBuilder`."""
    names = [module.name for module in pkgutil.iter_modules(corpora.__path__)]
    if name not in names:
        raise UserError(f"There is no corpus named {name!r}. Choose from: {', '.join(names)}.")
    return importlib.import_module(f"{corpora.__name__}.{name}").Builder


def folder_with(files: Iterable[str], folder: pathlib.Path, advice: str = _LAYOUT) -> pathlib.Path:
    """A folder that the config names, which must hold these files."""
    folder = folder.expanduser()
    if missing := [file for file in files if not (folder / file).is_file()]:
        cause = f"{folder} lacks" if folder.is_dir() else f"There is no folder {folder} with"
        raise UserError(f"{cause} {', '.join(missing)}. {advice}")
    return folder
