"""What the corpora's TFDS builders share. Importing this module imports TFDS."""

import abc
import contextlib
import hashlib
import io
import pathlib
import shutil
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import filelock
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils
from tensorflow_datasets.proto import tf_example_pb2

from ppvae_jax.data.corpus import Row, folder_with
from ppvae_jax.data.download import Remote, fetch
from ppvae_jax.data.files import read_bytes
from ppvae_jax.data.words import Words
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import console
from ppvae_jax.runtime.files import writing

SPLITS = ("train", "dev", "test")
_RECORDS_PER_READ = 4096

# The folder in which the paper's authors publish their labelled examples.
EXAMPLES_URL = (
    "https://raw.githubusercontent.com/WHUIR/PPVAE/"
    "a071e1d24be78653a92441b8ffb25516276352dd/conditional%20data"
)

# Otherwise making a builder may look for the dataset in Google's bucket.
gcs_utils._is_gcs_disabled = True
tfds.disable_progress_bar()


class CorpusBuilder(tfds.core.GeneratorBasedBuilder):
    """Turns a folder of source files into a `Corpus` of sentences of at most `max_words` words.

    A subclass raises its `VERSION` whenever the same files would give other rows.
    """

    LABELS: ClassVar[tuple[str, ...]]
    FILES: ClassVar[Mapping[str, Remote]]  # The source files, by name.
    EXAMPLES: ClassVar[Mapping[str, Remote]] = {}  # Published examples, by condition.

    def __init__(self, *, source: pathlib.Path, max_words: int, data_dir: pathlib.Path) -> None:
        self.source = source
        self.max_words = max_words
        self.fingerprint = data_dir.name
        self.labels = self.LABELS
        super().__init__(data_dir=data_dir, file_format="array_record")

    @abc.abstractmethod
    def sentences(self, split: str) -> Iterator[tuple[list[str], str]]:
        """The words and the label of every sentence of a split, from the files in `source`."""

    @classmethod
    def open(
        cls, name: str, source_dir: str | None, cache_dir: pathlib.Path, max_words: int
    ) -> Self:
        """Prepares it if need be. TFDS gives its folder the final name only once it is whole."""
        if source_dir is None:
            source = fetch(cls.FILES, cache_dir, name)
        else:
            source = folder_with(cls.FILES, pathlib.Path(source_dir, name))
        digest = hashlib.sha256(f"{name} {cls.VERSION} {max_words}".encode())
        for file in cls.FILES:
            digest.update(hashlib.sha256(read_bytes(source / file)).digest())
        folder = cache_dir.expanduser().absolute() / "prepared" / digest.hexdigest()[:16]
        cache = f"{cache_dir} (--config.data.cache)"
        with writing(cache), filelock.FileLock(folder.with_suffix(".lock")):
            builder = cls(source=source, max_words=max_words, data_dir=folder)
            if not builder.data_path.exists():  # `is_prepared` would log a warning.
                console.note(f"Preparing the {name} corpus in {folder} (done once)")
                shutil.rmtree(folder, ignore_errors=True)  # What a killed process left.
                config = tfds.download.DownloadConfig(try_download_gcs=False)
                with contextlib.redirect_stdout(io.StringIO()):  # TFDS prints notices there.
                    builder.download_and_prepare(download_config=config)
        return builder

    def size(self, split: str) -> int:
        return self.info.splits[split].num_examples

    def read(self, split: str) -> Iterator[Row]:
        # Parsing the records here is several times quicker than TFDS's general decoder.
        raw = tfds.decode.DeserializeMethod.RAW_BYTES
        records = self.as_data_source(split, deserialize_method=raw)
        indices = range(len(records))
        for start in indices[::_RECORDS_PER_READ]:
            for record in records.__getitems__(indices[start : start + _RECORDS_PER_READ]):
                fields = tf_example_pb2.Example.FromString(record).features.feature
                text, label = fields["text"].bytes_list, fields["label"].int64_list
                yield Row(Words(text.value[0].decode()), self.LABELS[label.value[0]])

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict(
            {"text": tfds.features.Text(), "label": tfds.features.ClassLabel(names=self.LABELS)}
        )
        return tfds.core.DatasetInfo(builder=self, description=self.__doc__, features=features)

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {split: self._generate_examples(split) for split in SPLITS}

    def _generate_examples(self, split: str) -> Iterator[tuple[int, dict[str, str]]]:
        # TFDS orders examples by a hash of their key, here their number: a fixed shuffle.
        count = 0
        for words, label in self.sentences(split):
            if 0 < len(words) <= self.max_words:
                yield count, {"text": " ".join(words), "label": label}
                count += 1
        if not count:
            raise UserError(
                f"{self.source} has no {split} sentence of at most {self.max_words} words."
            )
