"""Listening on the loopback address."""

import contextlib
import socket

import uvicorn

from ppvae_jax.arguments import check_range
from ppvae_jax.errors import UserError
from ppvae_jax.runtime import console
from ppvae_jax.tools.review.app import make_app
from ppvae_jax.tools.review.reviewer import Reviewer

_HOST, _USUAL_PORT = "127.0.0.1", 8642


def run(model: str, port: int | None) -> None:
    """Answers at once, while the model loads, and until the process is ended."""
    reviewer = Reviewer(model)
    with _listen(port) as listener:
        print(f"http://{_HOST}:{listener.getsockname()[1]}", flush=True)
        console.note(f"Open that in a browser. Your work is saved in {reviewer.folder}.")
        # uvloop would take over the signals, by which Ctrl-C ends every command at once.
        config = uvicorn.Config(make_app(reviewer), loop="asyncio", log_level="warning")
        uvicorn.Server(config).run([listener])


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
