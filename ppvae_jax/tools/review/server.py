"""The application, which listens on the loopback address, and the token that goes with it."""

import contextlib
import importlib.metadata
import os
import pathlib
import secrets
import socket

import uvicorn
from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from ppvae_jax.arguments import check_range
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import console
from ppvae_jax.tools.review import refusals, routes
from ppvae_jax.tools.review.reviewer import Reviewer
from ppvae_jax.tools.review.worker import Worker

_HOST, _USUAL_PORT = "127.0.0.1", 8642
_TOKEN = "~/.cache/ppvae_jax/token"


def run(model: str, port: int | None, server: str | None, decoder: str | None) -> None:
    """Answers at once, while the model loads, and until the process is ended."""
    reviewer, token = Reviewer(model, server, decoder), _token()
    with _listen(port) as listener:
        print(f"http://{_HOST}:{listener.getsockname()[1]}/?token={token}", flush=True)
        console.note(f"Open that in a browser. Your work is saved in {reviewer.folder}.")
        # uvloop would take over the signals, by which Ctrl-C ends every command at once.
        config = uvicorn.Config(make_app(reviewer, token), loop="asyncio", log_level="warning")
        uvicorn.Server(config).run([listener])


def make_app(reviewer: Reviewer, token: str) -> ASGIApp:
    """It starts to load the model."""
    app = FastAPI(
        title="ppvae",
        version=importlib.metadata.version("ppvae-jax"),
        max_body_size=refusals.MAX_BYTES,  # For one whose length the guard was not told.
        docs_url=None,  # Those pages load their scripts from the internet.
        redoc_url=None,
        exception_handlers=refusals.HANDLERS,
    )
    worker = Worker()
    app.include_router(routes.for_programs(reviewer, worker), prefix="/api")
    app.include_router(routes.for_the_reader(reviewer, worker), prefix="/api")
    app.mount("/", StaticFiles(directory=pathlib.Path(__file__).with_name("page"), html=True))
    worker.soon(reviewer.open)
    return refusals.guarded(app, token)


def _token() -> str:
    """A secret that only this user can read. It is kept, so an open page outlives a restart."""
    path, token = os.path.expanduser(_TOKEN), secrets.token_hex(24)
    with contextlib.suppress(OSError):  # With a read-only home, each start has its own.
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
            if kept := file.read().strip():
                return kept
            file.write(token)
    return token


def _listen(port: int | None) -> socket.socket:
    """The usual port comes first, so that an open page finds a restarted server."""
    if port is None:
        with contextlib.suppress(UserError):
            return _listen(_USUAL_PORT)
        return _listen(0)
    check_range("--port", port, 0, 2**16 - 1, whole=True)
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise UserError(f"Port {port} is taken or forbidden. Name another with --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # Or each answer waits 40 ms.
    return listener
