"""The one thread that uses the model. Requests take turns on it, a step at a time."""

import asyncio
import concurrent.futures
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request

T = TypeVar("T")
_END: Any = object()


class Worker:
    def __init__(self) -> None:
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "model")
        self.changing = asyncio.Lock()  # Held by a request that changes the model or adds rows.

    def call(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.wrap_future(self._thread.submit(function, *arguments))

    async def drain(self, request: Request, steps: Iterator[T]) -> list[T]:
        """All that `steps` yields. If the client leaves, no further step is taken."""
        found: list[T] = []
        while not await request.is_disconnected():
            if (item := await self.call(next, steps, _END)) is _END:
                return found
            found.append(item)
        raise ClientDisconnect
