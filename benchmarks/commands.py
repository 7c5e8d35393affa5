"""The commands as a user meets them: a whole process, from its start to its exit."""

import tempfile

from benchmarks import child
from benchmarks.bench import Bench
from benchmarks.timing import Entry


def startup(bench: Bench) -> Entry:
    rows = []
    with tempfile.TemporaryDirectory() as cache:
        for run in ("first", "second"):
            seconds, peak_mib, _ = _generate(bench, cache, 10)
            rows.append({"run": run, "seconds": seconds, "peak_mib": peak_mib})
    method = f"ppvae generate {bench.model} -c {bench.condition} -n 10, twice, from an empty cache."
    return {"rows": rows, "method": method}


def _generate(bench: Bench, cache: str, count: int, *options: object) -> child.Usage:
    ppvae = "-c", "from ppvae_jax.tools.cli import main; main()"  # It may not be on the PATH.
    arguments = "generate", bench.model, "-c", bench.condition, "-n", count, *options
    return child.run(*ppvae, *arguments, JAX_COMPILATION_CACHE_DIR=cache)
