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

from ppvae_jax.experiment.report.tables import Row, judged
from ppvae_jax.runtime.curves import Points

_GREY, _BLUE, _RED, _AMBER = "#c5cad3", "#00629b", "#d1495b", "#e09f1f"
_COLOURS = {
    "ours": _RED,
    "ours-greedy": "#eba1aa",
    "ppvae": _BLUE,
    "ppvae-single": "#6cb4dd",
    "s-vae": "#2a9d6f",
    "ctrl-gen": _AMBER,
    "fine-tune": "#8a5fbf",
    "prompt": "#8d6e4f",
    "real": "#1c2430",
    "beta": _BLUE,
    "gamma": _AMBER,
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


def tradeoff(title: str, rows: Sequence[Row], paper: Callable[[Row], Row]) -> Plot:
    """Accuracy against diversity: a point for each method, or a curve for each setting of a sweep.

    The paper's points are hollow.
    """
    y = "accuracy" if judged(rows[0]) else "unique"
    swept = "setting" in rows[0]
    by = "setting" if swept else "method"
    keys = ("value", "distinct_2", y) if swept else ("distinct_2", y)
    table: list[Any] = [(by, *keys)]
    with _axes(title, 4.0) as axes:

        def line(name: str, series: str, rows: Sequence[Row], **style: Any) -> None:
            table.extend((series, *(row[key] for key in keys)) for row in rows)
            points, colour = [(row["distinct_2"], row[y]) for row in rows], _COLOURS[name]
            mark, size = ("*", 11) if name == "real" else ("o", 8)
            axes.plot(*np.transpose(points), marker=mark, ms=size, c=colour, **style)
            if swept:  # The values at the curve's ends, for beta above it and for gamma below.
                for i in {0, len(rows) - 1}:
                    where = f"{rows[i]['value']:g}", points[i], (0, 7 if name == "beta" else -14)
                    axes.annotate(*where, textcoords="offset points", ha="center", c=colour)

        for name in dict.fromkeys(row[by] for row in rows):
            own = sorted((r for r in rows if r[by] == name), key=lambda r: r.get("value", 0))
            line(name, name, own, label=name, ls="-" if swept else "")
            if theirs := [{**row, **paper(row)} for row in own if paper(row)]:
                line(name, f"the paper's {name}", theirs, ls=":", mfc="none")
        if any(map(paper, rows)):
            axes.plot([], "o", color="grey", mfc="none", ms=8, label="the paper's")
        axes.set(xlabel="Distinct-2", ylabel=y, xmargin=0.1, ymargin=0.1)
        axes.grid(alpha=0.25)
        return _plot(axes, table)


def latent_map(condition: str, points: Mapping[str, np.ndarray]) -> Plot:
    """`points` has those [N, 2] of the corpus, of the examples and of the samples."""
    table: list[Any] = [("points", "x", "y")]
    with _axes(condition, 3.4, width=3.4) as axes:
        for (label, xy_Nx2), colour in zip(points.items(), (_GREY, _BLUE, _RED), strict=True):
            x_N, y_N = xy_Nx2.T
            axes.scatter(x_N, y_N, s=9, c=colour, lw=0, alpha=0.75, label=label, rasterized=True)
            table += [(label, *point) for point in xy_Nx2.round(5).tolist()]
        axes.set_axis_off()
        return _plot(axes, table)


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
