"""report.html, one page that needs no network and runs no script, and its plots as files."""

import base64
import functools
import importlib.resources
from collections.abc import Mapping
from typing import Any

import jinja2
from etils import epath

from ppvae_jax.data import sheets
from ppvae_jax.data.words import natural
from ppvae_jax.experiment.exhibits import MOST_SHOWN, Exhibits
from ppvae_jax.experiment.report import paper
from ppvae_jax.experiment.report.tables import columns, confusion, judged, label
from ppvae_jax.runtime import atomic
from ppvae_jax.storage.store import file_name


def write(workdir: epath.Path, results: Mapping[str, Any], exhibits: Exhibits) -> None:
    """`results` is what results.json holds."""
    from ppvae_jax.experiment.report import plots  # Matplotlib is slow to import.

    def figure(name: str, plot: plots.Plot) -> str:
        """Leaves the plot and its numbers in figures/, and returns a URL for its <img>."""
        path = workdir / "figures" / file_name(name)
        atomic.write(path.with_suffix(".pdf"), plot.pdf)
        atomic.write(path.with_suffix(".csv"), sheets.as_csv(plot.table))
        return "data:image/svg+xml;base64," + base64.b64encode(plot.svg).decode()

    source = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(
        source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    theirs = functools.partial(paper.figures, results["config"]["data"]["name"])
    html = template.render(
        **results,
        **exhibits._asdict(),
        paper=theirs,
        cites_paper=any(map(theirs, results["rows"] + results["sweep"])),
        judged_rows=list(filter(judged, results["rows"])),
        figure=figure,
        plots=plots,
        columns=columns,
        confusion=confusion,
        most_shown=MOST_SHOWN,
        label=label,
        natural=natural,
    )
    atomic.write(workdir / "report.html", html)
