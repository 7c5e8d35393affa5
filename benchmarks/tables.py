"""python -m benchmarks.tables [--rows N]: the CPU time of reading a large table, by its format."""

import argparse
import csv
import gzip
import io
import json
import pathlib
import random
import tempfile
import time
from collections.abc import Iterator

import pyarrow
import pyarrow.parquet

from ppvae_jax import read_table

_WORDS = "why was my card not sent, the café fee is still too high and nobody will tell me"
_LABELS = 77


def files(count: int) -> Iterator[tuple[str, bytes]]:
    """One table of made-up texts of twelve words, in each format."""
    draw, words = random.Random(0), _WORDS.split()
    rows = [(" ".join(draw.choices(words, k=12)), f"intent_{i % _LABELS}") for i in range(count)]
    csv.writer(out := io.StringIO()).writerows([("text", "label"), *rows])
    yield "utf-8.csv", out.getvalue().encode()
    yield "cp1252.csv.gz", gzip.compress(out.getvalue().encode("cp1252"), compresslevel=1)
    yield "semicolons.txt", "".join(f"{text};{label}\n" for text, label in rows).encode()
    yield "fasttext.txt", "".join(f"__label__{label} {text}\n" for text, label in rows).encode()
    records = [{"text": text, "label": label} for text, label in rows]
    yield "records.jsonl", "\n".join(map(json.dumps, records)).encode()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), packed := io.BytesIO())
    yield "table.parquet", packed.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tables", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, metavar="N")
    count = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for name, content in files(count):
            paths.append(pathlib.Path(folder, name))
            paths[-1].write_bytes(content)
        for path in paths:
            start = time.process_time()
            rows = len(read_table(path).labels or ())
            print(f"{path.name:<16}{rows:>12,} labelled rows{time.process_time() - start:8.1f} s")


if __name__ == "__main__":
    main()
