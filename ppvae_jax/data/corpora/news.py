"""Headlines from the UCI News Aggregator data set (Gasparetti, CC BY 4.0)."""

import functools
import hashlib
import io
import zipfile
import zlib
from collections.abc import Iterator
from typing import ClassVar

import tensorflow_datasets as tfds

from ppvae_jax.data.builder import EXAMPLES_URL, CorpusBuilder
from ppvae_jax.data.download import Remote, sha256
from ppvae_jax.data.words import split_words
from ppvae_jax.errors import UserError

_ARCHIVE = "news+aggregator.zip"
_TABLE = "newsCorpora.csv"
_URL = f"https://archive.ics.uci.edu/static/public/359/{_ARCHIVE}"
_PLAUSIBLE_ROWS = range(400_000, 450_000)
_CATEGORIES = {"b": "business", "e": "entertainment", "m": "health"}  # The paper drops "t".
_EXAMPLES = {
    "business": ("bus", "dac71ff31162d4966cd2bdb9252bb9700155d7687d213c8c82538b6204445995"),
    "entertainment": ("enter", "3ee99bb4bce15dc9131dbc775aeb1d77a4bbaa803e2252e1f98469fe8cc26808"),
    "health": ("heal", "8018f7ac5c27be834a7d35bdc5e89c7b32e7ff651dd8b4e80ae1c3231947a821"),
}
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError)


def _titles(archive: bytes) -> Iterator[tuple[str, str]]:
    """The title and category of each row. Not `csv`: titles hold quotes that escape nothing."""
    with zipfile.ZipFile(io.BytesIO(archive)) as files, files.open(_TABLE) as table:
        for line in table:
            columns = line.decode(errors="replace").split("\t")
            if len(columns) == 8:
                yield columns[1], columns[4]


def _is_the_data_set(archive: bytes) -> bool:
    """Checks the layout and the number of rows, for want of a known checksum."""
    try:
        rows = sum(category in ("b", "e", "m", "t") for _, category in _titles(archive))
    except _UNREADABLE:
        return False
    return rows in _PLAUSIBLE_ROWS


def _split_of(text: str) -> str:
    """Splits 85/8/7 by the text, so that all copies of a syndicated title land together."""
    percentile = int.from_bytes(hashlib.sha256(text.encode()).digest()) % 100
    return "train" if percentile < 85 else "dev" if percentile < 93 else "test"


class Builder(CorpusBuilder):
    """Business, entertainment and health headlines, labelled by their section."""

    name = "news"
    VERSION = tfds.core.Version("1.0.0")
    LABELS = tuple(_CATEGORIES.values())
    FILES: ClassVar = {_ARCHIVE: Remote(_URL, _is_the_data_set)}
    EXAMPLES: ClassVar = {
        condition: Remote(f"{EXAMPLES_URL}/news%20titles/{stem}-train.txt", sha256(checksum))
        for condition, (stem, checksum) in _EXAMPLES.items()
    }

    def sentences(self, split: str) -> Iterator[tuple[list[str], str]]:
        return ((text.split(), label) for text, label in self._rows if _split_of(text) == split)

    @functools.cached_property
    def _rows(self) -> list[tuple[str, str]]:
        path = self.source / _ARCHIVE
        try:
            return [
                (" ".join(split_words(title)), _CATEGORIES[category])
                for title, category in _titles(path.read_bytes())
                if category in _CATEGORIES
            ]
        except _UNREADABLE as error:
            message = f"{path} is not a whole zip file holding {_TABLE}. Get it from {_URL}"
            raise UserError(message) from error
