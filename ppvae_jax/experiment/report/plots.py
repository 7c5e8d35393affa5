"""The report's plots."""

import contextlib
import io
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ppvae_jax.experiment.exhibits import Latents
from ppvae_jax.experiment.report.tables import Row, judged
from ppvae_jax.runtime.curves import Points

_INK, _GREY = "#1c2430", "#c5cad3"
_COLOURS = {
    "ours": "#d1495b",
    "ours-greedy": "#eba1aa",
    "ppvae": "#00629b",
    "ppvae-single": "#6cb4dd",
    "s-vae": "#2a9d6f",
    "ctrl-gen": "#e09f1f",
    "fine-tune": "#8a5fbf",
    "prompt": "#8d6e4f",
    "real": _INK,
}
_STYLE = {
    "svg.fonttype": "none",  # The browser draws the text, in whatever script it is.
    "svg.hashsalt": "ppvae",
    "text.parse_math": False,  # A name may hold dollar signs.
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8b93a1",
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "legend.frameon": False,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1.0,
}
_MOST_LINES = 6  # Of one picture.


class Plot(NamedTuple):
    svg: bytes
    pdf: bytes
    table: Sequence[Sequence[Any]]  # Headings, then a row for each plotted point.


def tradeoff(task: str, rows: Sequence[Row], paper: Callable[[Row], Row]) -> Plot:
    """Accuracy against diversity: a point for each method, and a hollow one for the paper's."""
    y = "accuracy" if judged(rows[0]) else "unique"
    table: list[Any] = [("method", "distinct_2", y)]
    with _axes(task, 4.0) as axes:
        for row in rows:
            method, colour = row["method"], _COLOURS[row["method"]]
            mark, size = ("*", 11) if method == "real" else ("o", 8)
            axes.plot(row["distinct_2"], row[y], mark, c=colour, ms=size, label=method)
            table.append((method, row["distinct_2"], row[y]))
            if theirs := paper(row):
                axes.plot(theirs["distinct_2"], theirs[y], mark, c=colour, ms=size, mfc="none")
                table.append((f"the paper's {method}", theirs["distinct_2"], theirs[y]))
        if any(map(paper, rows)):
            axes.plot([], "o", color="grey", mfc="none", ms=8, label="the paper's")
        axes.set(xlabel="Distinct-2", ylabel=y, xmargin=0.08, ymargin=0.08)
        axes.grid(alpha=0.25)
        return _plot(axes, table)


def sweep(condition: str, rows: Sequence[Row], paper: Callable[[Row], Row]) -> Plot:
    """The same axes, with a curve through each setting's values."""
    y = "accuracy" if judged(rows[0]) else "unique"
    table: list[Any] = [("setting", "value", "distinct_2", y)]
    with _axes(f"ppvae on {condition}", 4.0) as axes:

        def line(rows: Sequence[Row], label: str, lift: int, c: str, **style: Any) -> None:
            """The values at its ends are written `lift` points above it."""
            table.extend((label, row["value"], row["distinct_2"], row[y]) for row in rows)
            if points := [(row["distinct_2"], row[y]) for row in rows]:
                axes.plot(*np.transpose(points), marker="o", label=label, c=c, **style)
                for i in sorted({0, len(rows) - 1}):
                    where = f"{rows[i]['value']:g}", points[i], (0, lift)
                    axes.annotate(*where, textcoords="offset points", ha="center", c=c)

        for setting, colour, lift in (("beta", _COLOURS["ppvae"], 7), ("gamma", "#e09f1f", -13)):
            own = sorted((r for r in rows if r["setting"] == setting), key=lambda r: r["value"])
            theirs = [{**row, **paper(row)} for row in own if paper(row)]
            line(own, setting, lift, colour)
            line(theirs, f"the paper's {setting}", lift, colour, ls=":", mfc="w")
        axes.set(xlabel="Distinct-2", ylabel=y, xmargin=0.12, ymargin=0.12)
        axes.grid(alpha=0.25)
        return _plot(axes, table)


def latent_map(latents: Latents, conditions: Sequence[str], name: str) -> Plot:
    """One of a task's conditions, in the plane that its task shares."""
    plane_Zx2 = plane(latents.corpus_NxZ, [latents.examples[c] for c in conditions])
    clouds = (
        ("corpus" if latents.real else "made-up text", latents.corpus_NxZ, _GREY),
        ("examples", latents.examples[name], _COLOURS["ppvae"]),
        ("samples", latents.samples[name], _COLOURS["ours"]),
    )
    table: list[Any] = [("points", "x", "y")]
    with _axes(name, 3.4, width=3.4) as axes:
        for label, cloud_NxZ, colour in clouds:
            x, y = (cloud_NxZ @ plane_Zx2).T
            axes.scatter(x, y, s=9, c=colour, lw=0, alpha=0.75, label=label, rasterized=True)
            table += zip(itertools.repeat(label), x.round(5).tolist(), y.round(5).tolist())
        axes.set_axis_off()
        return _plot(axes, table)


def plane(corpus_NxZ: np.ndarray, examples: Sequence[np.ndarray]) -> np.ndarray:
    """Two directions [Z, 2]: those in which the conditions' means differ most.

    Two means differ in one direction. The other is then the one in which the corpus varies most.
    """
    centred_NxZ = corpus_NxZ - corpus_NxZ.mean(axis=0)
    means_KxZ = np.stack([each.mean(axis=0) for each in examples])
    means_KxZ -= means_KxZ.mean(axis=0) if len(examples) > 1 else corpus_NxZ.mean(axis=0)
    weighed = np.concat([means_KxZ, 1e-3 * centred_NxZ / len(centred_NxZ) ** 0.5])
    return np.linalg.svd(weighed.astype(np.float64), full_matrices=False).Vh[:2].T


def curve(title: str, turns: Sequence[Points]) -> Plot:
    """The loss in training: of the first few plugins, or of one model and on dev."""
    lines: dict[str, list[tuple[float, float]]] = {}
    for point in (point for points in turns for point in points):
        for name, value in _losses(point).items():
            lines.setdefault(name, []).append((point["step"], value))
    table: list[Any] = [("line", "step", "loss")]
    with _axes(title, 2.9, width=3.4) as axes:
        for name, line in itertools.islice(lines.items(), _MOST_LINES):
            label = f" {name}" if len(lines) > 1 else None  # "_x" would be hidden.
            axes.plot(*np.transpose(line), ".-" if len(line) < 5 else "-", lw=1.2, label=label)
            table += [(name, *point) for point in line]
        axes.set(xlabel="step", ylabel="loss")
        axes.locator_params(nbins=4)
        return _plot(axes, table)


def _losses(point: Mapping[str, float]) -> dict[str, float]:
    each = {k.removeprefix("loss/"): v for k, v in point.items() if k.startswith("loss/")}
    named = {"training": "loss", "dev": "dev_loss"}
    return each or {name: point[key] for name, key in named.items() if key in point}


@contextlib.contextmanager
def _axes(title: str, height: float, width: float = 4.6) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.simplefilter("ignore", UserWarning)  # Of glyphs that matplotlib's font lacks.
        axes = Figure((width, height), layout="constrained").add_subplot()
        axes.set_title(title)
        yield axes


def _plot(axes: Axes, table: Sequence[Sequence[Any]]) -> Plot:
    figure, svg, pdf = axes.figure, io.BytesIO(), io.BytesIO()
    assert isinstance(figure, Figure)
    if axes.get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=3)
    figure.savefig(svg, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    figure.set_layout_engine(None)  # Laying it out again would take as long as drawing it.
    figure.savefig(pdf, format="pdf", dpi=300, metadata={"CreationDate": None})
    return Plot(svg.getvalue(), pdf.getvalue(), table)
