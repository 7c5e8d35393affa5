"""Who gets an answer: on this computer, and for a user's texts only whoever has the token."""

import re
import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ppvae_jax.errors import UserError
from ppvae_jax.tools.review import schemas

FOR_PROGRAMS = "/api/conditions", "/api/generate", "/api/score"  # Open unless they could leak.
NO_TOKEN = "This needs the token. Use the whole address that ppvae serve printed, with its ?token=."
_LOCAL = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.I)  # A tunnel has its own port.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    """A route learns from `request.state.owner` whether the token was sent."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refused = scope["type"] == "http" and _refusal(Request(scope), token)
        await (refused or app)(scope, receive, send_with_headers)

    return guard


def refusal(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": str(UserError(detail))}, status)  # It may quote anything.


def _refusal(request: Request, token: str) -> JSONResponse | None:
    headers, path = request.headers, request.scope["path"]
    if not _LOCAL.fullmatch(host := headers.get("host", "")):  # A site can point its name at us.
        return refusal(403, "This server answers only to the names 127.0.0.1 and localhost.")
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and path != "/"
    if foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        return refusal(403, "This server answers no other site. A link may lead only to its page.")
    sent = request.query_params.get("token") or headers.get("authorization", "").rpartition(" ")[2]
    request.state.owner = secrets.compare_digest(sent.encode(), token.encode())
    if path.startswith("/api/") and path not in FOR_PROGRAMS and not request.state.owner:
        return refusal(403, NO_TOKEN)
    if int(headers.get("content-length", 0)) > schemas.MAX_BYTES:
        return refusal(413, f"That is over {schemas.MAX_BYTES:,} bytes, the limit. Send a part.")
    return None
