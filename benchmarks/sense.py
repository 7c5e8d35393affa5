"""Sense beside accuracy and variety, from a reading of runs' samples. It also draws a plot.

python -m benchmarks.sense FOLDER... --out docs/results/sense.json

Each FOLDER is from `python -m ppvae_jax.rate sense-sheet`, with the filled sheets as marks*.csv.
Sources that are a run's WORKDIR/samples/METHOD/CONDITION.txt are pooled by task, but for lengths.
What the file has of other sources stays.
"""

import argparse
import collections
import json
import pathlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ppvae_jax.data.files import read_lines
from ppvae_jax.evaluation import metrics, ratings
from ppvae_jax.runtime import atomic, files
from ppvae_jax.runtime.command import command

Row = dict[str, Any]
_TEXTS = 300  # Of a condition, over which Distinct-2 is taken.
_NAMES = "task", "backbone", "method", "variety"
_COLOURS = {"scratch": "#d1495b", "lm": "#2a9d6f", "english": "#00629b"}


def condition_row(path: pathlib.Path, marks: Row) -> Row:
    workdir, method, name = path.parents[2], path.parent.name, path.stem
    results = json.loads((workdir / "results.json").read_text())
    (row,) = (r for r in results["rows"] if r["method"] == method and name in r["conditions"])
    texts, real = (read_lines(p)[:_TEXTS] for p in (path, workdir / "samples/real" / path.name))
    kind = json.loads((workdir / "model/manifest.json").read_text())["kind"]
    return {
        "task": name if row["task"] == "length" else row["task"],
        "backbone": "" if method == "real" else kind,
        "method": method,
        "conditions": {name: marks},
        "variety": results["config"]["variety"],
        **marks,
        "accuracy": row["conditions"][name]["accuracy"],
        "distinct_2_over_real": metrics.distinct(texts, 2) / metrics.distinct(real, 2),
        "words": np.mean([len(text.split()) for text in texts]),
    }


def pooled(rows: Sequence[Row]) -> list[Row]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[_names(row)].append(row)

    def pool(group: Sequence[Row]) -> Row:
        figures = [key for key in group[0] if key not in (*_NAMES, "marks", "conditions")]
        return {
            **{key: float(np.mean([row[key] for row in group])) for key in figures},
            **{key: group[0][key] for key in _NAMES},
            "marks": sum(row["marks"] for row in group),
            "conditions": {k: marks for row in group for k, marks in row["conditions"].items()},
        }

    return list(map(pool, groups.values()))


def updated(old: Row, runs: Sequence[Row], others: Row) -> Row:
    rows = {_names(row): row for row in (*old.get("runs", ()), *runs)}
    return {"runs": sorted(rows.values(), key=_names), "others": old.get("others", {}) | others}


def _names(row: Row) -> tuple[Any, ...]:
    return tuple(row[name] for name in _NAMES)


def plot(rows: Sequence[Row], path: pathlib.Path) -> None:
    figure, tasks = Figure(figsize=(10, 3.4), layout="constrained"), ("sentiment", "long", "topic")
    for task, axes in zip(tasks, figure.subplots(1, len(tasks), sharey=True), strict=True):
        for backbone, colour in (*_COLOURS.items(), ("", "black")):
            line = [r for r in rows if (r["task"], r["backbone"]) == (task, backbone)]
            line = [row for row in line if row["method"] in ("ours", "real")]
            points = [(row["distinct_2_over_real"], row["sound"]) for row in line]
            style = dict(marker="o") if backbone else dict(marker="*", ms=12, ls="")
            axes.plot(*zip(*points, strict=True), color=colour, label=backbone or "real", **style)
            for row, point in zip(line, points, strict=True) if len(line) > 1 else ():
                label = f"{row['variety']:g}"
                axes.annotate(label, point, (4, 4), textcoords="offset points", color=colour)
        axes.set(title=task, xlabel="Distinct-2 over real text's", ylim=(0, 1.05))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("share that is sound")
    figure.axes[0].legend(frameon=False, loc="lower left")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.sense")
    parser.add_argument("folders", type=pathlib.Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--out", required=True, type=pathlib.Path, metavar="FILE")
    arguments = parser.parse_args()
    with command():
        shares: dict[str, Row] = {}
        for folder in arguments.folders:
            shares |= ratings.sense_shares(folder / "key.csv", sorted(folder.glob("marks*.csv")))
        of_runs = {name for name in shares if pathlib.Path(name).match("samples/*/*.txt")}
        rows = pooled([condition_row(pathlib.Path(name), shares[name]) for name in sorted(of_runs)])
        others = {name: marks for name, marks in shares.items() if name not in of_runs}
        out = files.absolute(arguments.out)
        found = updated(json.loads(out.read_text()) if out.exists() else {}, rows, others)
        atomic.write_json(out, found)
        plot(found["runs"], arguments.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
