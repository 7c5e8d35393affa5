"""Training curves, as JSON Lines and for TensorBoard."""

import contextlib
import json
import os
import time
from typing import Any

from etils import epath

from ppvae_jax.runtime import atomic, cluster, files

Points = list[dict[str, float]]  # Each a step and its metrics.
_FLUSH_SECONDS = 30.0


def read_all(folder: epath.Path | None) -> list[Points]:
    """The curves in a folder and in those just within it."""
    if not (folder and folder.exists()):
        return []
    paths = [*folder.glob("metrics.jsonl"), *sorted(folder.glob("*/metrics.jsonl"))]
    return [points for points in map(_read, paths) if points]


def _read(path: epath.Path) -> Points:
    """Up to the first damaged line. Nothing but pictures depends on them."""
    points = []
    with contextlib.suppress(FileNotFoundError, ValueError, TypeError, KeyError):
        for point in map(json.loads, path.read_bytes().splitlines()):
            points.append({key: point[key] + 0 for key in ("step", *point)})  # Only numbers.
    return points


class Curves:
    """Writes `folder/metrics.jsonl` and event files beside it, on one host. None writes nothing.

    Points past `step` are of a run that was cut off after its last checkpoint, and are dropped.
    """

    def __init__(self, folder: epath.Path | None, step: int):
        self._path = folder / "metrics.jsonl" if folder and cluster.is_leader() else None
        self._points = [p for p in _read(self._path) if p["step"] <= step] if self._path else []
        start = {"step": step + 1, "wall_time": time.time(), "session_log": {"status": "START"}}
        self._events: list[dict[str, Any]] = [start]  # That TensorBoard has yet to get.
        self._board: Any = None
        self.flush()

    def add(self, step: int, metrics: dict[str, float]) -> None:
        self._points.append({"step": step, **metrics})
        summary = {"value": [{"tag": name, "simple_value": x} for name, x in metrics.items()]}
        self._events.append({"step": step, "wall_time": time.time(), "summary": summary})
        if time.monotonic() - self._flushed > _FLUSH_SECONDS:
            self.flush()

    def flush(self) -> None:
        self._flushed = time.monotonic()
        if not self._path:
            return
        # Not SummaryWriter, whose thread dies on a full disk and leaves its callers waiting.
        from tensorboardX.event_file_writer import EventsWriter  # Generating needs none of it.
        from tensorboardX.proto import event_pb2

        # Rewritten whole: a bucket cannot append, and a killed run must leave no half line.
        atomic.write(self._path, "".join(json.dumps(p) + "\n" for p in self._points))
        with files.writing(self._path.parent):
            self._board = self._board or EventsWriter(os.fspath(self._path.parent / "events"))
            while self._events:
                self._board.write_event(event_pb2.Event(**self._events.pop(0)))
            self._board.flush()

    def close(self) -> None:
        self.flush()
        if self._board:
            self._board.close()
