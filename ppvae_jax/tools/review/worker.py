"""The one thread that uses the model. Requests take turns on it, a step at a time."""

import asyncio
import concurrent.futures
import dataclasses
import secrets
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

from ppvae_jax.errors import UserError
from ppvae_jax.runtime import signals

T = TypeVar("T")
_END: Any = object()


@dataclasses.dataclass
class Status:
    """What the model is busy with, as every tab shows it."""

    stage: str = "idle"  # Or download, load, learn or write.
    total: int = 0  # Labels to learn, or rows to write,
    done: int = 0  # and rows written.
    error: str = ""  # Why the model could not be loaded.
    seconds_left: float | None = None
    _started: float = dataclasses.field(default_factory=time.monotonic)
    _first: tuple[float, int] | None = None  # When the first rows came, and how many.

    def advance(self, rows: int) -> None:
        """The time until the first rows went into starting up. The time left never rises."""
        now = time.monotonic()
        self.done += rows
        if self._first and rows:
            then, done_then = self._first
            left = (now - then) / (self.done - done_then) * (self.total - self.done)
            self.seconds_left = min(left, self.seconds_left or left)
        elif rows:
            self._first = now, self.done

    def shown(self) -> dict[str, Any]:
        own = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        return own | {"seconds": time.monotonic() - self._started, "stopping": bool(signals.ASKED)}


class Worker:
    def __init__(self) -> None:
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "model")
        self._turn = asyncio.Lock()
        self.jobs = 0  # That are being done, or wait.
        self.notes_id, self.notes = "", list[str]()  # What they have said since it was last idle.

    def soon(self, function: Callable[..., T], *arguments: Any) -> concurrent.futures.Future[T]:
        return self._thread.submit(function, *arguments)

    def call(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.wrap_future(self.soon(function, *arguments))

    async def drain(self, request: Request, steps: Iterator[T]) -> list[T]:
        """All that `steps` yields. If the client leaves, no further step is taken."""
        found: list[T] = []
        while not await request.is_disconnected():
            if (item := await self.call(next, steps, _END)) is _END:
                return found
            found.append(item)
        raise ClientDisconnect

    async def job(self, function: Callable[..., Iterable[str] | None], *arguments: Any) -> None:
        """Changes the model, or adds rows. It goes on if the client leaves, until `stop`.

        What `function` returns or yields is added to the `notes`, and so is its error.
        """
        if not self.jobs:
            self.notes_id, self.notes = secrets.token_hex(4), []
        self.jobs += 1
        async with self._turn:
            try:
                said = await self.call(function, *arguments)
                steps = iter(said or ())
                while (note := await self.call(next, steps, _END)) is not _END:
                    if note:
                        self.notes.append(note)
            except UserError as error:
                self.notes.append(str(error))
                raise
            finally:
                self.jobs -= 1
                signals.ASKED.clear()

    def stop(self) -> None:
        """Asks the job that is being done to end."""
        if self.jobs:
            signals.ASKED.append(signal.SIGINT)
