"""What the figures were measured on, and the figures as tables."""

import rich.box
import rich.console
import rich.table
import torch

from benchmarks.bench import Bench
from benchmarks.timing import Entry
from ppvae_jax.runtime import environment as machine


def environment(bench: Bench) -> Entry:
    return {
        **machine.environment(),
        "torch": torch.__version__,
        "torch_threads": torch.get_num_threads(),
        "corpus": "yelp" if bench.data_dir else "made up",
        "quick": bench.quick,
    }


def show(results: dict[str, Entry]) -> None:
    """One table of the ratios, and one for each entry that has `rows`."""
    ratios = [
        {
            "name": name,
            **{key: entry[key] for key in ("ours", "baseline", "unit", "ratio")},
            "spread": "{:.2f} to {:.2f}".format(*entry["spread"]["ratio"]),
            "compile_seconds": entry["compile_seconds"],
        }
        for name, entry in results.items()
        if "ratio" in entry
    ]
    tables = {"ratios": ratios} | {name: entry.get("rows") for name, entry in results.items()}
    console = rich.console.Console(width=120, markup=False, highlight=False)
    for title, rows in tables.items():
        if rows:
            headers = (rich.table.Column(key.replace("_", " "), justify="right") for key in rows[0])
            table = rich.table.Table(*headers, title=title, box=rich.box.SIMPLE_HEAD)
            for row in rows:
                table.add_row(*map(_cell, row.values()))
            console.print(table)


def _cell(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if isinstance(value, int) or value >= 100 else f"{value:.2f}"
