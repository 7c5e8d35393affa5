"""Tokenising and pretraining on the corpus and on ten copies of it.

Each stage has a process of its own, so that the peak memory is its own: this module as a program.
"""

import json
import pathlib
import statistics
import sys
from collections.abc import Iterator

from benchmarks import child, jobs
from benchmarks.bench import Bench
from benchmarks.timing import Entry, rate, timed
from ppvae_jax.backbone.scratch.kind import pretraining_job
from ppvae_jax.data.batches import Rows, cached_rows
from ppvae_jax.data.tokenizer import Tokenizer
from ppvae_jax.data.words import Words

_PROGRAMS = 3


def measure(bench: Bench) -> Entry:
    (bench.folder / "corpus.txt").write_text("\n".join(bench.corpus), encoding="utf-8")
    (bench.folder / "tokenizer.json").write_text(bench.tokenizer.json, encoding="utf-8")
    rows = []
    for copies in (1, 10):
        row: Entry = {}
        for stage in _STAGES:
            arguments = stage, bench.folder, copies, int(bench.quick)
            usage = child.run("-m", __name__, *arguments, JAX_ENABLE_COMPILATION_CACHE="false")
            row |= {**json.loads(usage.stdout), f"{stage}_peak_mib": usage.peak_mib}
        rows.append(row)
    method = f"cached_rows on a streamed file, then {_PROGRAMS} programs at the shipped size."
    return {"rows": rows, "method": method}


def _tokenise(bench: Bench, tokenizer: Tokenizer, copies: int) -> Entry:
    rows, seconds, _ = timed(_rows, bench, tokenizer, copies)
    return {"sentences": rows.sentences, "tokenise_seconds": seconds}


def _pretrain(bench: Bench, tokenizer: Tokenizer, copies: int) -> Entry:
    config, rows = bench.config(), _rows(bench, tokenizer, copies)
    job = pretraining_job(bench.vae(config, tokenizer.size), rows, config.backbone)
    programs = jobs.sentences_read(job, 1 + _PROGRAMS)
    work = [sum(len(batches[0]) for batches in program) for program in programs]
    rounds = jobs.rounds(job, bench.mesh, work)
    return {
        "compile_seconds": timed(next, rounds).compile_seconds,
        "sentences_per_second": statistics.median(rate(rounds) for _ in range(_PROGRAMS)),
    }


def _rows(bench: Bench, tokenizer: Tokenizer, copies: int) -> Rows:
    def stream() -> Iterator[str]:
        for _ in range(copies):
            with (bench.folder / "corpus.txt").open(encoding="utf-8") as lines:
                yield from map(Words, lines)

    path = bench.folder / f"{copies}-copies.rows"
    return cached_rows(path, stream(), tokenizer, bench.config().backbone.max_tokens)


_STAGES = {"tokenise": _tokenise, "pretrain": _pretrain}


def _main(stage: str, folder: str, copies: str, quick: str) -> None:
    bench = Bench(pathlib.Path(folder), quick=quick == "1")
    tokenizer = Tokenizer((bench.folder / "tokenizer.json").read_text(encoding="utf-8"))
    print(json.dumps(_STAGES[stage](bench, tokenizer, int(copies))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
