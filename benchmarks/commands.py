"""The commands as a user meets them: a whole process, from its start to its exit."""

import pathlib
import tempfile

from benchmarks import child
from benchmarks.bench import Bench
from benchmarks.timing import Entry


def main_job(bench: Bench) -> Entry:
    config = pathlib.Path(__file__).parent.parent / "configs/yelp.py"
    flags = [f"--config={config}", f"--workdir={bench.folder / 'main-job'}"]
    if bench.quick:
        flags += ["--config.samples=10", "--config.plugin.steps=10"]
    with tempfile.TemporaryDirectory() as cache:
        usage = child.run("-m", "ppvae_jax.main", *flags, JAX_COMPILATION_CACHE_DIR=cache)
    return {
        "rows": [{"seconds": usage.seconds, "peak_mib": usage.peak_mib}],
        "method": "python -m ppvae_jax.main --config=configs/yelp.py, from an empty cache.",
    }


def sample_scale(bench: Bench) -> Entry:
    count, out, rows = bench.sizes.samples, bench.folder / "samples.txt", []
    with tempfile.TemporaryDirectory() as cache:
        _generate(bench, cache, count)  # Compiling would add to the first one's time and memory.
        for n in (count, 10 * count):
            seconds, peak_mib, _ = _generate(bench, cache, n, "--out", out, "--force")
            rows.append({"sentences": n, "seconds": seconds, "peak_mib": peak_mib})
    method = f"ppvae generate {bench.model} -c {bench.condition} -n N --out FILE, compiled before."
    return {"rows": rows, "method": method}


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
