"""`ppvae_jax.score_samples`: another system's texts, under our judge and metrics."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict

from ppvae_jax.arguments import grouped, path
from ppvae_jax.config import load
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation.judge import Judge
from ppvae_jax.experiment.inputs import gather
from ppvae_jax.experiment.scores import Scorer
from ppvae_jax.runtime.mesh import make_mesh


def score_samples(
    samples: Mapping[str, Iterable[str]],
    config: ConfigDict | str | os.PathLike[str] = "configs/yelp.py",
) -> dict[str, dict[str, Any]]:
    """Scores texts just as the main job scores its own.

    Args:
      samples: Each condition's texts, by its name. Distinct-n falls as their number grows.
      config: A config or its file. It has the tasks, and `backbone.restore` names the model whose
        judges and training text are used.

    Returns:
      For each task that has samples, a row as in results.json: `accuracy`, `distinct_1`,
      `distinct_2`, `unique`, `novel` and more, and the same under `conditions` for each. A task
      that no judge knows has None as its accuracy.

    Example:
      ppvae.score_samples({"positive": ["Great soup!"]})["sentiment"]["accuracy"]
    """
    mesh, texts = make_mesh(), grouped("samples", samples)
    config = config if isinstance(config, ConfigDict) else load(path("config", config))
    if not config.backbone.restore:
        raise UserError("config.backbone.restore must name a model, such as a run's model folder.")
    inputs = gather(config, with_examples=False)
    task_of = {c: name for name, task in inputs.config.tasks.items() for c in task.conditions}
    if wrong := [name for name in texts if name not in task_of or not texts[name]]:
        raise UserError(f"Cannot score {wrong[0]!r}. Give texts of: {', '.join(task_of)}.")
    assert inputs.restored and inputs.judges
    tasks = dict.fromkeys(task_of[name] for name in texts)
    judges = {t: Judge.load(inputs.judges, t) for t in tasks if t in inputs.judged_tasks}
    scorer = Scorer(inputs, judges, inputs.restored.load_backbone(mesh).summary)
    return {task: scorer.row(task, [texts]) for task in tasks}
