"""The tables of scores and samples, for the page and the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import rich.console

from ppvae_jax.data.words import natural
from ppvae_jax.runtime.console import print_table

Row = Mapping[str, Any]
MOST_SHOWN = 12  # Conditions of a task: its first so many.
_PRINTED = 5  # Samples a condition.


class Passage(NamedTuple):
    """Sentences of one method and one condition."""

    first: Sequence[str]
    rejected: Sequence[tuple[str, str]]  # Each with the condition that the judge gave it.


class Column(NamedTuple):
    key: str
    heading: str
    decimals: int

    def cell(self, row: Row) -> str:
        if (value := row.get(self.key)) is not None:
            return f"{value:.{self.decimals}f}"
        return "tie" if self.key == "log_variance" and self.key in row and judged(row) else ""


_COLUMNS = (
    Column("accuracy", "accuracy", 3),
    Column("log_variance", "log-var", 1),
    Column("distinct_1", "dist-1", 3),
    Column("distinct_2", "dist-2", 3),
    Column("unique", "unique", 2),
    Column("novel", "novel", 2),
    Column("perplexity", "perplexity", 0),
    Column("kl", "KL", 1),
)


def judged(row: Row) -> bool:
    return row["accuracy"] is not None


def columns(rows: Sequence[Row]) -> list[Column]:
    """Accuracy, and the others in which some row has a figure."""
    accuracy, *others = _COLUMNS
    return [accuracy, *(c for c in others if any(row.get(c.key) is not None for row in rows))]


def confusion(row: Row) -> tuple[list[str], dict[str, list[float]]]:
    """The verdicts, and each shown condition's share of them. The rest are summed up, if any."""
    names = list(row["confusion"])[:MOST_SHOWN]
    table = {name: [row["confusion"][name].get(n, 0.0) for n in names] for name in names}
    if all(set(row["confusion"][name]) <= set(names) for name in names):
        return names, table
    return [*names, "(other)"], {name: [*s, max(0.0, 1 - sum(s))] for name, s in table.items()}


def label(row: Row) -> str:
    """A row's method, or for one of the sweep its setting and value."""
    return f"{row['setting']} {row['value']:g}" if "setting" in row else row["method"]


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
