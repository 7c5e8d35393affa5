"""A run's results for people to read: in the terminal, and as one HTML page."""

import importlib.resources
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import rich.box
import rich.console
import rich.table

from ppvae_jax.data.words import natural

Results = Mapping[str, Any]  # What results.json holds.

_COLUMNS = {  # A row's key, then its heading and its decimals.
    "accuracy": ("accuracy", 3),
    "log_variance": ("log-var", 1),
    "distinct_1": ("dist-1", 3),
    "distinct_2": ("dist-2", 3),
    "unique": ("unique", 2),
    "novel": ("novel", 2),
    "perplexity": ("perplexity", 0),
}


def table(results: Results) -> tuple[list[str], list[list[str]]]:
    """The headings and the cells of the score table."""
    rows = results["rows"]
    keys = [key for key in _COLUMNS if key in rows[0]]

    def cell(row: Mapping[str, Any], key: str) -> str:
        return "tie" if row[key] is None else f"{row[key]:.{_COLUMNS[key][1]}f}"

    cells = [[row["task"], row["method"], *(cell(row, key) for key in keys)] for row in rows]
    return ["task", "method", *(_COLUMNS[key][0] for key in keys)], cells


def print_report(results: Results, method: str, samples: Mapping[str, Sequence[str]]) -> None:
    """Prints one method's samples by condition, then the table."""
    console = rich.console.Console(markup=False, highlight=False, emoji=False)
    for condition, sentences in samples.items():
        console.print(f"\n{condition} ({method})", style="bold")
        for sentence in sentences:
            console.print(f"  {natural(sentence)}", soft_wrap=True)
    print_table(*table(results))


def print_table(headings: Sequence[str], cells: Sequence[Sequence[str]]) -> None:
    """Two columns of names, then figures."""
    console = rich.console.Console(markup=False, highlight=False, emoji=False)
    shown = rich.table.Table(*headings, box=rich.box.SIMPLE_HEAD, padding=(0, 0, 0, 1))
    for column in shown.columns[2:]:
        column.justify = "right"
    for row in cells:
        shown.add_row(*row)
    console.width = max(console.width, 100)  # Rather wrap in a narrow terminal than cut a figure.
    console.print(shown)


def html(results: Results, samples: Mapping[str, Mapping[str, Sequence[str]]]) -> str:
    """A self-contained page. `samples` is by method, then by condition."""
    source = importlib.resources.files(__package__).joinpath("report.html").read_text("utf-8")
    headings, cells = table(results)
    return jinja2.Template(source, autoescape=True).render(
        results=results, headings=headings, cells=cells, samples=samples, natural=natural
    )
