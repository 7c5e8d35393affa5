"""Opens a corpus by name, and the labelled examples that were published for it.

TFDS is slow to import and reads its files only on Linux, so it is imported on first use.
"""

from __future__ import annotations

import hashlib
import importlib.util
import pathlib
import pkgutil
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import filelock

from ppvae_jax.data import corpora, download
from ppvae_jax.data.files import read_bytes, read_lines
from ppvae_jax.data.words import Words
from ppvae_jax.errors import UserError

if TYPE_CHECKING:
    from ppvae_jax.data.builder import CorpusBuilder


class Row(NamedTuple):
    """A text and its label."""

    text: str
    label: str


class Corpus(Protocol):
    """Sentences in the splits "train", "dev" and "test". `fingerprint` changes when they do."""

    fingerprint: str
    labels: tuple[str, ...]

    def read(self, split: str) -> Iterator[Row]:
        """Streams a split, in a shuffled order that is the same every time and everywhere."""

    def size(self, split: str) -> int:
        """The number of rows in a split."""


class PreparedCorpus:
    """One of `corpora`, as TFDS keeps it."""

    def __init__(self, builder: CorpusBuilder, fingerprint: str) -> None:
        self._builder = builder
        self.fingerprint = fingerprint
        self.labels = builder.LABELS

    def read(self, split: str) -> Iterator[Row]:
        return (Row(Words(text), label) for text, label in self._builder.read(split))

    def size(self, split: str) -> int:
        return self._builder.info.splits[split].num_examples


def open_corpus(
    name: str, source_dir: str | None, cache_dir: pathlib.Path, max_words: int
) -> Corpus:
    """Prepares a corpus in `cache_dir`, or reuses it if it is there.

    The source files are read from `source_dir/name`, or downloaded if `source_dir` is None.
    """
    _check_name(name)
    if not importlib.util.find_spec("array_record"):
        raise UserError(
            f"Preparing the {name} corpus needs the package array-record, which is only for Linux. "
            "Install it there, or use a config that needs no corpus, such as configs/yelp.py."
        )
    builder_class = _builder_class(name)
    if source_dir is None:
        source = download.fetch(builder_class.FILES, _cache(cache_dir, "downloads"), name)
    else:
        source = _source_folder(source_dir, name, builder_class.FILES)

    digest = hashlib.sha256(f"{name} {builder_class.VERSION} {max_words}".encode())
    for file in builder_class.FILES:
        digest.update(hashlib.sha256(read_bytes(source / file)).digest())
    fingerprint = digest.hexdigest()[:16]

    data_dir = _cache(cache_dir, "prepared") / fingerprint
    with filelock.FileLock(data_dir.with_suffix(".lock")):
        builder = builder_class(source=source, max_words=max_words, data_dir=data_dir)
        if not builder.data_path.exists():  # `is_prepared` would log a warning.
            print(f"Preparing the {name} corpus in {data_dir} (done once)", file=sys.stderr)
            shutil.rmtree(data_dir, ignore_errors=True)  # What a killed process left.
            builder.prepare()
    return PreparedCorpus(builder, fingerprint)


def published_examples(
    name: str, conditions: Sequence[str], source_dir: str | None, cache_dir: pathlib.Path
) -> dict[str, list[str]]:
    """Each condition's sentences, from `source_dir/conditions/name` or from the paper's authors."""
    _check_name(name)
    folder = f"conditions/{name}"
    files = {condition: f"{condition}.txt" for condition in conditions}
    if source_dir is None:
        published = _builder_class(name).EXAMPLES
        if unknown := [condition for condition in conditions if condition not in published]:
            raise UserError(
                f"The {name} corpus has no published examples of {', '.join(unknown)}. "
                f"It has: {', '.join(published) or 'none'}."
            )
        remotes = {file: published[condition] for condition, file in files.items()}
        source = download.fetch(remotes, _cache(cache_dir, "downloads"), folder)
    else:
        source = _source_folder(source_dir, folder, files.values())

    examples = {condition: read_lines(source / file) for condition, file in files.items()}
    for condition, file in files.items():
        if not examples[condition]:
            raise UserError(f"The condition {condition} has no examples: {source / file} is empty.")
    return examples


def _check_name(name: str) -> None:
    names = [module.name for module in pkgutil.iter_modules(corpora.__path__)]
    if name not in names:
        raise UserError(f"There is no corpus named {name!r}. Choose from: {', '.join(names)}.")


def _builder_class(name: str) -> type[CorpusBuilder]:
    return importlib.import_module(f"{corpora.__name__}.{name}").Builder


def _source_folder(source_dir: str, folder: str, files: Iterable[str]) -> pathlib.Path:
    root = pathlib.Path(source_dir).expanduser()
    if not root.is_dir():
        raise UserError(f"There is no folder {root}. Correct --config.data.dir, or leave it out.")
    if missing := [file for file in files if not (root / folder / file).is_file()]:
        raise UserError(
            f"{root / folder} lacks {', '.join(missing)}.\n"
            "docs/data.md shows what --config.data.dir should hold."
        )
    return root / folder


def _cache(cache_dir: pathlib.Path, part: str) -> pathlib.Path:
    folder = cache_dir.expanduser().absolute() / part
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot make {folder}: {error.strerror}. Pass another --config.data.cache."
        ) from error
    return folder
