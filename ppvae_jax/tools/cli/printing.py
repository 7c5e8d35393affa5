"""Results as a person reads them in a terminal."""

from typing import Any

from ppvae_jax.errors import CONTROL
from ppvae_jax.runtime import console
from ppvae_jax.training import checks

_FIGURES = "on_label", "distinct_2", "variety", "near_copies", "detectable"


def reports(by_name: dict[str, checks.Report]) -> None:
    cells = []
    for name, report in by_name.items():
        counts = f"{report.examples:,}", f"{report.used:,}"
        cells.append([name, *counts, _figure(report.separation), f"{report.unknown_words:.0%}"])
    console.print_table(["condition", "examples", "used", "separation", "unknown words"], cells, 1)
    console.note("Separation is of held-out examples from other text: 1 is perfect, 0.5 is chance.")
    checks.warn(by_name)


def evaluation(figures: dict[str, Any]) -> None:
    labels = {CONTROL.sub("?", name): each for name, each in figures["labels"].items()}
    rows = [*labels.items(), ("(all generated)", figures), ("(all real)", figures["real"])]
    cells = [
        [n, f"{row['rows']:,}", *(_figure(row.get(key)) for key in _FIGURES)] for n, row in rows
    ]
    console.print_table(["label", "rows", *(key.replace("_", " ") for key in _FIGURES)], cells, 1)
    looks = [f"Look at {n}: {', '.join(row['look'])}." for n, row in labels.items() if row["look"]]
    print(*looks or ["No label stands out."], sep="\n")
    if "test" in figures:
        _test(figures["test"])
    console.note(
        "Variety is Distinct-2 over that of as many real rows. Detectable is how often a "
        "classifier tells the two apart: 0.5 is chance.\n"
        "None of this says if the rows make sense. Read them."
    )


def outline(facts: dict[str, Any], indent: str = "") -> None:
    """A fact a line. Not YAML, which would show "it's: 5" as 'it''s: 5'."""
    for key, value in facts.items():
        heading = f"{indent}{_shown(key)}:"
        if value and isinstance(value, dict):
            print(heading)
            outline(value, indent + "  ")
        elif value and isinstance(value, list):
            print(heading, *(f"{indent}  {_shown(item)}" for item in value), sep="\n")
        else:
            print(heading, "none" if value in (None, [], {}) else _shown(value))


def _shown(value: Any) -> str:
    """In quotes only if it could not be seen, or a terminal might obey it."""
    text = str(value)
    return repr(text) if text.isspace() or CONTROL.search(text) else text


def _test(found: dict[str, Any]) -> None:
    cells = []
    for key, name in (("tfidf", "TF-IDF"), ("embeddings", "embeddings")):
        before, after, (low, high) = (found[key][k] for k in ("before", "after", "interval"))
        verdict = "help" if low > 0 else "hurt" if high < 0 else "make no clear difference"
        change = f"{100 * (after - before):+.1f}", f"{100 * low:+.1f} to {100 * high:+.1f}"
        cells.append([name, f"{before:.1%}", f"{after:.1%}", *change, verdict])
    print(f"\nAccuracy on {found['rows']:,} test rows, without the new rows and with them:")
    headings = ["classifier", "before", "after", "points", "95% interval", "the new rows"]
    console.print_table(headings, cells, 1)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"
