"""What a classifier of MiniLM's embeddings makes of `augmenting`'s ten rows a label, and no more.

python -m benchmarks.no_new_rows DIR/intents
"""

import argparse
import functools
import pathlib
import random

import jax
import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.augmenting import JOBS, draw, read
from ppvae_jax.backbone.published import bert, hub
from ppvae_jax.data.packing import map_batches
from ppvae_jax.evaluation.usefulness import Groups, flat
from ppvae_jax.runtime.command import command


def accuracies(train: Groups, test: Groups, encoder: pathlib.Path) -> list[float]:
    """For each of three draws."""
    (module, base), reader = bert.load(encoder), bert.Reader(encoder)
    embed = functools.partial(jax.jit(module.apply), jax.device_put({"base": base}))

    def embedded(groups: Groups) -> tuple[np.ndarray, np.ndarray]:
        texts, labels = flat(groups)
        return map_batches(embed, reader(texts), 32), labels

    questions = embedded(test)
    draws = (draw(train, JOBS["ten"], random.Random(seed))[1] for seed in range(3))
    classifier = LogisticRegression(C=10, max_iter=300)
    return [classifier.fit(*embedded(given)).score(*questions) for given in draws]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.no_new_rows")
    parser.add_argument("folder", type=pathlib.Path, help="with banking77_{train,test}.csv")
    folder = parser.parse_args().folder
    with command():
        encoder = hub.find("sentence-transformers/all-MiniLM-L6-v2")
        print(f"{np.mean(accuracies(read(folder, 'train'), read(folder, 'test'), encoder)):.3f}")


if __name__ == "__main__":
    main()
