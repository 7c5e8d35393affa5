"""Whole configs, run by their own command. Cut off, they save, and the next slice resumes them."""

import json
import os
import pathlib
import runpy
import signal
import sys

from benchmarks.device import machine
from benchmarks.timing import Entry

_LEAST_ACCURACY = 0.85  # Of `ours` on either task. docs/results.md has 0.98 and more.

_SMALL = {"samples": 30, "methods": ("ours",), "ours.steps": 200}
_SMALL_PAPER = {
    "samples": 30,
    "methods": ("ppvae",),
    "plugin.steps": 100,
    "judge.steps": 20,
    "backbone.steps": 60,
    "backbone.batch_size": 32,
    "backbone.eval_sentences": 64,
    "backbone.model.width": 32,
    "backbone.model.latent_size": 16,
    "backbone.model.gru_units": 16,
    "backbone.model.layers": 1,
}


def main_job(folder: pathlib.Path) -> Entry:
    workdir = folder / "yelp"
    if not _run("yelp.py", workdir, _SMALL if machine.is_cpu() else {}):
        sys.exit("The main job was stopped.")
    accuracy = _accuracy(workdir, "ours")
    passed = min(accuracy.values()) >= _LEAST_ACCURACY
    return {"passed": passed, **accuracy, "peak_mib": machine.peak_mib()}


def yelp_paper(folder: pathlib.Path, data_dir: str) -> Entry:
    """It passes for as long as its reconstruction loss is below where it began."""
    workdir = folder / "yelp_paper"
    settings = {"data.dir": data_dir, **(_SMALL_PAPER if machine.is_cpu() else {})}
    finished = _run("yelp_paper.py", workdir, settings)
    curves = sorted(workdir.glob("training/backbone-*/metrics.jsonl"), key=os.path.getmtime)
    points = [json.loads(line) for path in curves[-1:] for line in path.read_text().splitlines()]
    if len(points) < 2:
        sys.exit("It was stopped before it had a curve to judge by.")
    first, last = points[0]["reconstruction"], points[-1]["reconstruction"]
    on_dev = [{"dev_loss": point["dev_loss"]} for point in points if "dev_loss" in point]
    return {
        "passed": last < first,
        "finished": finished,
        "step": points[-1]["step"],
        "first_reconstruction": first,
        "last_reconstruction": last,
        **(on_dev[-1] if on_dev else {}),
        **(_accuracy(workdir, "ppvae") if finished else {}),
        "peak_mib": machine.peak_mib(),
    }


def _run(config: str, workdir: pathlib.Path, settings: Entry) -> bool:
    """`python -m ppvae_jax.main`, in this process. Returns False if SIGTERM stopped it."""
    overrides = [f"--config.{key}={value}" for key, value in settings.items()]
    sys.argv = ["main", f"--config=configs/{config}", f"--workdir={workdir}", *overrides]
    try:
        runpy.run_module("ppvae_jax.main", run_name="__main__")
    except SystemExit as stop:
        if stop.code != 128 + signal.SIGTERM:
            raise
        return False
    return True


def _accuracy(workdir: pathlib.Path, method: str) -> dict[str, float]:
    rows = json.loads((workdir / "results.json").read_text())["rows"]
    return {f"{row['task']}_accuracy": row["accuracy"] for row in rows if row["method"] == method}
