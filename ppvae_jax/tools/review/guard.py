"""Only programs on this computer and our own page get an answer. Other sites' pages get none."""

import re

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ppvae_jax.tools.review import schemas
from ppvae_jax.tools.review.errors import refusal

_LOCAL = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.I)  # A tunnel has its own port.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def guarded(app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refused = scope["type"] == "http" and _refusal(Headers(scope=scope), scope["path"])
        await (refused or app)(scope, receive, send_with_headers)

    return guard


def _refusal(headers: Headers, path: str) -> JSONResponse | None:
    if not _LOCAL.fullmatch(host := headers.get("host", "")):  # A site can point its name at us.
        return refusal(403, "This server answers only to the names 127.0.0.1 and localhost.")
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and path != "/"
    if foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        return refusal(403, "This server answers no other site. A link may lead only to its page.")
    if int(headers.get("content-length", 0)) > schemas.MAX_BYTES:
        return refusal(413, f"That is over {schemas.MAX_BYTES:,} bytes, the limit. Send a part.")
    return None
