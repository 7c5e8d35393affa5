"""A blind reading of generated texts, beside real ones.

python -m benchmarks.reading sheet FOLDER SOURCE...    writes FOLDER/sheet.tsv and FOLDER/key.json
python -m benchmarks.reading table FOLDER              reads FOLDER/marks.tsv: id and mark, by line

A source is a folder of .txt files, or a job of `benchmarks.augmenting`, which brings real rows too.
The reader sees only the sheet, and marks each line: 2 if a person could well have written it, 1 if
it is understandable but clearly off, and 0 if it is nonsense.
"""

import argparse
import collections
import json
import pathlib
import random

from ppvae_jax.data.words import natural, sentence_of
from ppvae_jax.storage import atomic

_LINES = 200  # The most of each source.


def sheet(folder: pathlib.Path, jobs: list[str]) -> None:
    sources: dict[str, list[str]] = collections.defaultdict(list)
    for job in jobs:
        for path in sorted(pathlib.Path(job).glob("*.txt")):
            sources[path.parent.name] += path.read_text().splitlines()
        for path in sorted(
            pathlib.Path("runs/augmenting").glob(f"{pathlib.Path(job).name}-?.json")
        ):
            for kind, groups in json.loads(path.read_text()).items():
                sources[job if kind == "new" else kind] += [t for g in groups.values() for t in g]
    rng = random.Random(0)
    lines = [
        (name, text)
        for name, texts in sources.items()
        for text in rng.sample(texts, min(_LINES, len(texts)))
    ]
    rng.shuffle(lines)
    shown = (natural(sentence_of(text)).lower() for _, text in lines)  # In one case and spacing.
    atomic.write(folder / "sheet.tsv", "".join(f"{i}\t{text}\n" for i, text in enumerate(shown)))
    atomic.write_json(folder / "key.json", [name for name, _ in lines])


def table(folder: pathlib.Path) -> dict[str, dict[str, float]]:
    key = json.loads((folder / "key.json").read_text())
    marks = dict(line.split() for line in (folder / "marks.tsv").read_text().splitlines())
    counts = collections.Counter((name, marks[str(i)]) for i, name in enumerate(key))
    return {
        name: {
            "sound": counts[name, "2"] / key.count(name),
            "nonsense": counts[name, "0"] / key.count(name),
        }
        for name in sorted(set(key))
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.reading")
    parser.add_argument("action", choices=("sheet", "table"))
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("jobs", nargs="*")
    arguments = parser.parse_args()
    if arguments.action == "sheet":
        sheet(arguments.folder, arguments.jobs)
    else:
        print(json.dumps(table(arguments.folder), indent=2))


if __name__ == "__main__":
    main()
