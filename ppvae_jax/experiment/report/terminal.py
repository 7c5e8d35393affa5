"""Samples and tables on standard output."""

from collections.abc import Mapping
from typing import Any

import rich.console

from ppvae_jax.data.words import natural
from ppvae_jax.experiment.report.columns import columns, label
from ppvae_jax.experiment.report.exhibits import Passage
from ppvae_jax.runtime.console import print_table

_PRINTED = 5  # Samples a condition.


def print_report(results: Mapping[str, Any], method: str, passages: Mapping[str, Passage]) -> None:
    """Prints one method's samples by condition, then the scores."""
    console = rich.console.Console(markup=False, highlight=False, emoji=False)
    for condition, passage in passages.items():
        console.print(f"\n{condition} ({method})", style="bold")
        for sentence in passage.first[:_PRINTED]:
            console.print(f"  {natural(sentence)}", soft_wrap=True)
    swept = f"ppvae on {results['config']['sweep']['condition']}"
    for heading, rows in (("method", results["rows"]), (swept, results["sweep"])):
        if rows:
            shown = columns(rows)
            cells = [[row["task"], label(row), *(c.cell(row) for c in shown)] for row in rows]
            print_table(["task", heading, *(c.heading for c in shown)], cells)
