"""The blind reading by which sense is measured. No automatic score that we know can see it."""

import pathlib
import random
from collections.abc import Mapping, Sequence

import numpy as np

from ppvae_jax.data import sheets
from ppvae_jax.data.words import natural, sentence_of
from ppvae_jax.evaluation import ratings
from ppvae_jax.runtime import files

_NONSENSE, _SOUND = 0, 2
_GUIDE = (
    "Mark each text. 2: sound, a person could well have written it. Casual wording, small typos "
    "and missing context are fine. 1: understandable, but clearly off: grammar that no person "
    "would use, a wrong word, or it contradicts itself. 0: nonsense."
)


def sheet_and_key(sources: Mapping[str, Sequence[str]], count: int, seed: int) -> tuple[str, str]:
    """Two CSV texts, of `count` random texts a source, all in one case and spacing."""
    rng = random.Random(seed)
    items = [
        (name, natural(sentence_of(text)).lower())
        for name, texts in sources.items()
        for text in rng.sample(texts, min(count, len(texts)))
    ]
    rng.shuffle(items)
    stamp = files.fingerprint(items)[:6]
    rows = [(f"s{stamp}_{i}", *item) for i, item in enumerate(items, 1)]
    sheet = [[_GUIDE], ["id", "text", "sense"], *([i, text, ""] for i, _, text in rows)]
    return sheets.as_csv(sheet), sheets.as_csv([["id", "source"], *(row[:2] for row in rows)])


def shares(key: pathlib.Path, filled: Sequence[pathlib.Path]) -> dict[str, dict[str, float]]:
    """Each source's number of marks, and the shares of them that say sound and nonsense.

    Readers may divide a sheet among them, or each read all of it.
    """
    source = {row[0]: row[1] for row in sheets.read_columns(key, ("id", "source"))}
    scale = range(_NONSENSE, _SOUND + 1)
    marks_RxN = np.stack([ratings.read_marks(p, source, ["sense"], scale)[:, 0] for p in filled])
    source_N, found = np.array(list(source.values())), {}
    for name in sorted(set(source.values())):
        if len(marks := marks_RxN[(source_N == name) & ~np.isnan(marks_RxN)]):
            sound, nonsense = (float(np.mean(marks == mark)) for mark in (_SOUND, _NONSENSE))
            found[name] = {"marks": len(marks), "sound": sound, "nonsense": nonsense}
    return found
