"""What the model is busy with, as every tab shows it."""

import dataclasses
import time
from typing import Any

from ppvae_jax.runtime import signals


@dataclasses.dataclass
class Status:
    stage: str = "idle"  # Or download, load, learn or write.
    total: int = 0  # Labels to learn, or rows to write,
    done: int = 0  # and rows written.
    error: str = ""  # Why the model could not be loaded.
    seconds_left: float | None = None
    _started: float = dataclasses.field(default_factory=time.monotonic)
    _first: tuple[float, int] | None = None  # When the first rows came, and how many.

    def advance(self, rows: int) -> None:
        """The time until the first rows went into starting up. The time left never rises."""
        now, self.done = time.monotonic(), self.done + rows
        if self._first and rows:
            pace = (now - self._first[0]) / (self.done - self._first[1])
            left = pace * (self.total - self.done)
            self.seconds_left = min(left, self.seconds_left or left)
        elif rows:
            self._first = now, self.done

    def shown(self) -> dict[str, Any]:
        own = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        return own | {"seconds": time.monotonic() - self._started, "stopping": bool(signals.ASKED)}
