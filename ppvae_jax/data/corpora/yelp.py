"""Sentences from Yelp reviews (Shen et al., 2017)."""

from collections.abc import Iterator
from typing import ClassVar

import tensorflow_datasets as tfds

from ppvae_jax.data.builder import EXAMPLES_URL, CorpusBuilder
from ppvae_jax.data.download import Remote, git_blob, sha256
from ppvae_jax.data.files import read_lines

_URL = (
    "https://raw.githubusercontent.com/shentianxiao/language-style-transfer/"
    "f078a9d342705ea62b04dd3ac5926d3467c2ac63/data/yelp"
)
_FILES = {
    "sentiment.train.0": git_blob("036fc63dbd061c90f6ee7239153a091e65efebaf"),
    "sentiment.train.1": git_blob("bacfff7637e2e98b9c37590c29e81f0ec99bf7ab"),
    "sentiment.dev.0": sha256("405ef6d4bfbc8bb92c3c55b496f315069cb5edb49ed34a07b1206341b83c344b"),
    "sentiment.dev.1": sha256("3509f6573411bbda2d5c071ed72ad276c12356c15c06205b8fdf74b217970c61"),
    "sentiment.test.0": sha256("b7466e8859e9948892a859af7938a82c801c99b69f884014082fd072a155bbf2"),
    "sentiment.test.1": sha256("a66e0ec3f0e1230ad4d2c822750a381cf6d99a99fa9b5ae79546f21ff79ed5c3"),
}
_EXAMPLES = {
    "negative": ("neg", "d0e3116bb5bac3f69a767084e922338168de85127657d1e443abb08e648cf748"),
    "positive": ("pos", "cb9f41a2f97296d96d9e3d574292d52d8f57de827bad98ef1a7be4123417d711"),
    "short": ("short", "d30bb7d722694d506b3c5c7f92d595a8784937c68bddea5cab8a77b6e1f5cb8b"),
    "medium": ("med", "495998ab6ea6f945ed311411e33f0cfd34b45b7726dad109234a901f0b22acb8"),
    "long": ("long", "250c62cac5baea8a9e41a833529484257a2cbb5d8b57e21b34eebf7dc2aca7dc"),
}


class Builder(CorpusBuilder):
    """Review sentences, labelled by their review's stars, in the published splits."""

    name = "yelp"
    VERSION = tfds.core.Version("1.0.0")
    LABELS = ("negative", "positive")
    FILES: ClassVar = {name: Remote(f"{_URL}/{name}", check) for name, check in _FILES.items()}
    EXAMPLES: ClassVar = {
        condition: Remote(f"{EXAMPLES_URL}/yelp/{stem}-train.txt", sha256(checksum))
        for condition, (stem, checksum) in _EXAMPLES.items()
    }

    def sentences(self, split: str) -> Iterator[tuple[list[str], str]]:
        for suffix, label in enumerate(self.LABELS):
            for line in read_lines(self.source / f"sentiment.{split}.{suffix}"):
                yield line.split(), label  # The files are already tokenised.
