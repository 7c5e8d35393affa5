"""report.html: one page that needs no network and runs no script."""

import functools
import importlib.resources
from collections.abc import Mapping
from typing import Any

import jinja2

from ppvae_jax.data.words import natural
from ppvae_jax.experiment.report import paper
from ppvae_jax.experiment.report.columns import columns, confusion, label
from ppvae_jax.experiment.report.exhibits import MOST_SHOWN, Exhibits


def html(results: Mapping[str, Any], exhibits: Exhibits) -> str:
    """`results` is what results.json holds."""
    from ppvae_jax.experiment.report import plots

    source = importlib.resources.files(__package__).joinpath("page.html").read_text("utf-8")
    template = jinja2.Template(
        source, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    theirs = functools.partial(paper.figures, results["config"]["data"]["name"])
    return template.render(
        **results,
        **exhibits._asdict(),
        paper=theirs,
        cites_paper=any(map(theirs, results["rows"] + results["sweep"])),
        plots=plots,
        columns=columns,
        confusion=confusion,
        most_shown=MOST_SHOWN,
        label=label,
        natural=natural,
    )
