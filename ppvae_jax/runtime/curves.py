"""Training curves, as JSON Lines and for TensorBoard."""

import json
import os
import time

from etils import epath

from ppvae_jax.runtime import cluster, files

Points = list[dict[str, float]]  # Each a step and its metrics.
_FLUSH_SECONDS = 30.0


def read_all(folder: epath.Path | None) -> list[Points]:
    """The curves in a folder and in those just within it."""
    if not (folder and folder.exists()):
        return []
    paths = [*folder.glob("metrics.jsonl"), *sorted(folder.glob("*/metrics.jsonl"))]
    found = [list(map(json.loads, path.read_text().splitlines())) for path in paths]
    return [points for points in found if points]


class Curves:
    """Writes `folder/metrics.jsonl` and event files beside it, on one host. None writes nothing.

    Points past `step` are of a run that was cut off after its last checkpoint, and are dropped.
    """

    def __init__(self, folder: epath.Path | None, step: int):
        self._path = folder / "metrics.jsonl" if folder and cluster.is_leader() else None
        if self._path:
            import tensorboardX  # Slow to import, and generating needs none of it.

            lines = self._path.read_text().splitlines() if self._path.exists() else []
            self._lines = [line for line in lines if json.loads(line)["step"] <= step]
            self._board = tensorboardX.SummaryWriter(
                os.fspath(self._path.parent), purge_step=step + 1
            )
            self.flush()

    def add(self, step: int, metrics: dict[str, float]) -> None:
        if self._path:
            self._lines.append(json.dumps({"step": step, **metrics}))
            for name, value in metrics.items():
                self._board.add_scalar(name, value, step)
            if time.monotonic() - self._flushed > _FLUSH_SECONDS:
                self.flush()

    def flush(self) -> None:
        if self._path:
            # Rewritten whole: a bucket cannot append, and a killed run must leave no half line.
            files.write_text(self._path, "".join(line + "\n" for line in self._lines))
            self._board.flush()
            self._flushed = time.monotonic()

    def close(self) -> None:
        if self._path:
            self.flush()
            self._board.close()
