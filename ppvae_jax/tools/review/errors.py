"""Every failure is answered as `{"detail": one message}`."""

from typing import Any

from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from ppvae_jax.errors import UserError


def refusal(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": str(UserError(detail))}, status)  # It may quote anything.


def _mistakes(error: RequestValidationError) -> str:
    """Without what was sent, which may be huge."""
    return " ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:3])


HANDLERS: dict[Any, Any] = {
    UserError: lambda _, error: refusal(400, str(error)),
    RequestValidationError: lambda _, error: refusal(422, _mistakes(error)),
    ClientDisconnect: lambda *_: refusal(499, "The client has left."),
    Exception: lambda _, error: refusal(500, f"The server failed: {error!r}"),
}
