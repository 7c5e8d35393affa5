"""Takes the measurements in turn, and keeps the results file up to date."""

import json
import pathlib
from collections.abc import Callable, Sequence

import jax

from benchmarks import (
    commands,
    corpus_scale,
    costs,
    english,
    plugins,
    report,
    versus_matmul,
    versus_torch,
)
from benchmarks.bench import Bench
from benchmarks.timing import Entry
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import console
from ppvae_jax.storage.store import Store

MEASUREMENTS: dict[str, Callable[[Bench], Entry]] = {
    "pretrain_vs_matmul": versus_matmul.pretrain,
    "pretrain_vs_torch": versus_torch.pretrain,
    "plugins_vs_torch": versus_torch.plugins,
    "generate_vs_torch": versus_torch.generate,
    "english_vs_transformers": english.versus_transformers,
    "plugins_by_k": plugins.by_k,
    "new_conditions": plugins.new_conditions,
    "costs": costs.measure,
    "corpus_scale": corpus_scale.measure,
    "startup": commands.startup,
}
_NEED_MODEL = {"generate_vs_torch", "new_conditions", "costs", "startup"}


def run(bench: Bench, out: pathlib.Path, only: Sequence[str] | None = None) -> None:
    """Measures everything anew, or else `only` these, keeping the rest of `out`."""
    names = only or list(MEASUREMENTS)
    results = _read(out) if only and out.exists() else {}
    if _NEED_MODEL.intersection(names):
        Store.open(bench.model)  # A wrong name should not wait for minutes of other work.
    out.parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        console.note(f"Measuring {name}.")
        jax.clear_caches()  # Each pays for its own compilation, whatever ran before it.
        # In each entry, because the entries of one file may come from different runs.
        results[name] = {**MEASUREMENTS[name](bench), "environment": report.environment(bench)}
        out.write_text(json.dumps(results, indent=2) + "\n")
    report.show({name: results[name] for name in MEASUREMENTS if name in results})


def _read(path: pathlib.Path) -> dict[str, Entry]:
    try:
        return dict(json.loads(path.read_text()))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"{path} holds no results to update. Name another file.") from error
