"""How much of a table with no people in it the rule of data/privacy.py takes for their details.

python -m benchmarks.privacy DIR/intents
"""

import argparse
import difflib
import itertools
import pathlib
import random
from collections.abc import Callable

import numpy as np

import ppvae_jax as ppvae
from ppvae_jax.data.privacy import Details

_GIVEN = 10  # Rows of each label.
_CASES: dict[str, Callable[[str], str]] = {"as typed": str, "lower case": str.lower}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.privacy", description=__doc__)
    parser.add_argument("folder", type=pathlib.Path, help="it has BANKING77's two files")
    folder, draw, rng = parser.parse_args().folder, random.Random(0), np.random.default_rng(0)
    train, test = (ppvae.read_table(folder / f"banking77_{n}.csv") for n in ("train", "test"))
    drawn = {label: draw.sample(texts, _GIVEN) for label, texts in train.by_label().items()}
    for name, case in _CASES.items():
        groups, changed = {label: list(map(case, each)) for label, each in drawn.items()}, []
        for label, texts in groups.items():
            details = Details(texts, label)
            for text in texts:
                diff = difflib.ndiff(text.split(), details.disguised(text, rng).split())
                changed.append(sum(line.startswith("-") for line in diff))
        given = list(itertools.chain(*groups.values()))
        dropped = sum(map(Details(given).are_in, map(case, test.texts)))
        print(
            f"{name}: {sum(changed)} of {len(' '.join(given).split()):,} words are disguised, in "
            f"{np.count_nonzero(changed)} of {len(given)} examples. As drafts, {dropped} of "
            f"{len(test.texts):,} test rows would be dropped."
        )


if __name__ == "__main__":
    main()
