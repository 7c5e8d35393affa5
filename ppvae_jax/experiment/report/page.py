"""report.html, one page that needs no network and runs no script, and its plots as files."""

import base64
import functools
import importlib.resources
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jinja2
import numpy as np
from etils import epath

from ppvae_jax.data.words import natural
from ppvae_jax.experiment.report import paper, tables
from ppvae_jax.experiment.report.tables import MOST_SHOWN, Passage
from ppvae_jax.experiment.scores import Scorer
from ppvae_jax.experiment.trials import Trial, Trials
from ppvae_jax.runtime import atomic, curves
from ppvae_jax.storage.store import file_name
from ppvae_jax.tables.output import as_csv

_FIRST, _REJECTED = 8, 3  # Sentences shown for each condition and method.
_SEARCHED = 1_000  # Of a condition's first, for ones that the judge rejects.
_CORPUS_POINTS, _POINTS = 2_000, 200


class Exhibits(NamedTuple):
    """What the report shows beside the scores. All of it is of the first seed."""

    passages: Mapping[str, Mapping[str, Passage]]  # By method and condition.
    latents: Mapping[str, Mapping[str, np.ndarray]]  # Points [N, 2], by condition and source.
    mapped: str  # The method whose samples are among those points.
    curves: Mapping[str, Sequence[curves.Points]]  # By what was trained, and by its turn.


def exhibits(trials: Trials, scorer: Scorer, mapped: str) -> Exhibits:
    """Every host must call it, since it judges and encodes."""
    config = scorer.inputs.config
    passages = {
        method: {
            name: _passage(scorer, task, name, trials[method][0])
            for task, spec in config.tasks.items()
            for name in spec.conditions[:MOST_SHOWN]
        }
        for method in config.methods
    }
    first = [own[0] for own in trials.values()]
    return Exhibits(passages, _latents(trials[mapped][0]), mapped, _curves(first))


def write(workdir: epath.Path, results: Mapping[str, Any], exhibits: Exhibits) -> None:
    """`results` is what results.json holds."""
    from ppvae_jax.experiment.report import plots  # Matplotlib is slow to import.

    def figure(name: str, plot: plots.Plot) -> str:
        """Leaves the plot and its numbers in figures/, and returns a URL for its <img>."""
        path = workdir / "figures" / file_name(name)
        atomic.write(path.with_suffix(".pdf"), plot.pdf)
        atomic.write(path.with_suffix(".csv"), as_csv(plot.table))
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
        judged_rows=list(filter(tables.judged, results["rows"])),
        figure=figure,
        plots=plots,
        tables=tables,
        natural=natural,
    )
    atomic.write(workdir / "report.html", html)


def _passage(scorer: Scorer, task: str, name: str, trial: Trial) -> Passage:
    some = trial.samples(name)[:_SEARCHED]
    verdicts = zip(some, scorer.verdicts(task, some), strict=False)  # Without a judge, none.
    wrong = [(sentence, verdict) for sentence, verdict in verdicts if verdict != name]
    return Passage(some[:_FIRST], list(dict.fromkeys(wrong))[:_REJECTED])


def _latents(trial: Trial) -> dict[str, dict[str, np.ndarray]]:
    """Each condition's examples and samples amid the corpus, in a plane that its task shares."""
    draw = trial.draw
    source, corpus_NxZ = "made-up text", draw.backbone.summary.pool_PxZ[:_CORPUS_POINTS]
    if draw.corpus:
        rows = itertools.islice(draw.corpus.read("dev"), _CORPUS_POINTS)
        source, corpus_NxZ = "corpus", draw.backbone.encode([row.text for row in rows])
    points = {}
    for task in draw.config.tasks.values():
        examples = {name: draw.latents[name][:_POINTS] for name in task.conditions[:MOST_SHOWN]}
        plane_Zx2 = plane(corpus_NxZ, list(examples.values()))
        for name, examples_NxZ in examples.items():
            samples_NxZ = draw.backbone.encode(trial.samples(name)[:_POINTS])
            clouds = {source: corpus_NxZ, "examples": examples_NxZ, "samples": samples_NxZ}
            points[name] = {label: z_NxZ @ plane_Zx2 for label, z_NxZ in clouds.items()}
    return points


def plane(corpus_NxZ: np.ndarray, examples: Sequence[np.ndarray]) -> np.ndarray:
    """Two directions [Z, 2]: those in which the conditions' means differ most.

    Two means differ in one direction. The other is then the one in which the corpus varies most.
    """
    centred_NxZ = corpus_NxZ - corpus_NxZ.mean(axis=0)
    means_KxZ = np.stack([each.mean(axis=0) for each in examples])
    means_KxZ -= means_KxZ.mean(axis=0) if len(examples) > 1 else corpus_NxZ.mean(axis=0)
    weighed = np.concat([means_KxZ, 1e-3 * centred_NxZ / len(centred_NxZ) ** 0.5])
    return np.linalg.svd(weighed.astype(np.float64), full_matrices=False).Vh[:2].T


def _curves(trials: Sequence[Trial]) -> dict[str, list[curves.Points]]:
    """Of each model that was trained in this workdir, by its folder's name without the stamp."""
    draw = trials[0].draw
    stamp = draw.backbone.stored.manifest["recipe"].get("stamp")
    folders = [draw.context.within(f"backbone-{stamp}").folder]
    for trial in trials:
        folders += list(dict.fromkeys(each.folder for each in trial.contexts.values()))[:MOST_SHOWN]
    found = {f.name.rpartition("-")[0]: curves.read_all(f) for f in folders if f}
    return {name: points for name, points in found.items() if points}
