"""All our use of Orbax. In a cluster every host makes each of these calls."""

import contextlib
from collections.abc import Iterator
from typing import Any

import orbax.checkpoint.experimental.v1 as ocp
from etils import epath

from ppvae_jax.errors import UserError
from ppvae_jax.runtime import cluster, files

_COMMITTED = "commit_success.txt"  # In a bucket, Orbax writes it last.


def save(path: epath.Path, tree: Any, metadata: dict[str, Any]) -> None:
    """Saves NumPy arrays and JSON metadata as a folder, which exists only once it is whole."""
    remove(path)
    ocp.save(path, tree, custom_metadata=metadata)
    # Orbax notes the absolute path there, which is nobody's business once a model is shared.
    cluster.on_leader(lambda: (path / _COMMITTED).write_text(""))


def exists(path: epath.Path) -> bool:
    if files.is_bucket(path):  # Orbax's own check would take a failed request for a no.
        return (path / _COMMITTED).exists()
    return path.exists() and ocp.is_orbax_checkpoint(path)


def metadata(path: epath.Path) -> Any:
    with _reading(path):
        return ocp.metadata(path).custom_metadata


def load(path: epath.Path) -> tuple[Any, Any]:
    """The arrays and the metadata."""
    with _reading(path):
        return ocp.load(path), metadata(path)


def remove(path: epath.Path) -> None:
    """Unmakes a checkpoint in one step, so that a half-deleted one never passes for whole."""

    def delete() -> None:
        if files.is_bucket(path):
            (path / _COMMITTED).unlink(missing_ok=True)
            path.rmtree(missing_ok=True)
        elif path.exists():
            trash = path.with_name(f".{path.name}.trash")
            trash.rmtree(missing_ok=True)
            path.rename(trash).rmtree()

    cluster.on_leader(delete)


@contextlib.contextmanager
def _reading(path: epath.Path, fix: str = "Restore it from a copy.") -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Orbax and TensorStore raise many kinds.
        raise UserError(f"{path} is missing or damaged. {fix}") from error


class History:
    """A training run's checkpoints: the latest, and the one with the lowest `dev_loss`."""

    def __init__(self, folder: epath.Path):
        policies = ocp.training.preservation_policies
        best = policies.BestN(
            get_metric_fn=lambda metrics: metrics["dev_loss"],
            reverse=True,
            n=1,
            keep_checkpoints_without_metrics=False,
        )
        self._checkpointer = ocp.training.Checkpointer(
            folder,
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(1), best]),
            cleanup_tmp_directories=True,
        )

    @property
    def latest(self) -> int:
        """The latest checkpoint's step, or 0."""
        return max((checkpoint.step for checkpoint in self._checkpointer.checkpoints), default=0)

    @property
    def best(self) -> int:
        """The step with the lowest `dev_loss`, or the latest if none has one."""
        checkpoints: Any = self._checkpointer.checkpoints
        scored = {c.step: c.metrics["dev_loss"] for c in reversed(checkpoints) if c.metrics}
        return min(scored, key=scored.__getitem__, default=self.latest)

    def save(self, step: int, state: Any, dev_loss: float | None) -> None:
        metrics: Any = None if dev_loss is None else {"dev_loss": dev_loss}
        self._checkpointer.save(step, state, force=True, metrics=metrics)

    def load(self, step: int, like: Any) -> Any:
        """Restores onto the shardings of `like`, whatever devices the checkpoint came from."""
        path = epath.Path(self._checkpointer.directory) / str(step)
        with _reading(path, "Restore it from a copy, or delete it to train those steps again."):
            return self._checkpointer.load(step, like)

    def close(self) -> None:
        self._checkpointer.close()
