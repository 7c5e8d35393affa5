"""Who is refused, and in what words. Every failure is answered as `{"detail": one message}`."""

import re
import secrets
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ppvae_jax.errors import UserError
from ppvae_jax.storage.reviews import StaleError

MAX_BYTES = 20_000_000  # Of a request's body, such as a file.
_FOR_PROGRAMS = "/api/conditions", "/api/generate", "/api/score"  # Open unless they could leak.
NO_TOKEN = "This needs the token. Use the whole address that ppvae serve printed, with its ?token=."
_LOCAL = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.I)  # A tunnel has its own port.
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# The commands' messages name flags, where the page has fields. Any other flag's sentence goes.
_FOR_THE_PAGE = {
    r"is not text\. Save it as UTF-8.*": "holds no table and no text. Choose a file such as .csv.",
    r"plug them with --from english": "start ppvae serve without a model's name",
    r"([Pp])ass (--(?![a-z]+-column|force)[a-z-]+) ('.+?'|[^\s,.]+)": r"\1ut \3 in \2",
    r"Pass (?=--\w+-column)": "Use ",
    r"--(text|label)-(column|separator)\b": r"the \1 \2 box",
    r"--(sheet|separator|encoding|split|missing)\b": r"the \1 box",
    r"(?:(?<=\.) |^)[^.\n]*(?<!\S)--[a-z][^.\n]*\.": "",
    r"(?<=\. )the (?=[\w ]+ box)": "The ",
    r"\b(all|no) condition(s?)\b": r"\1 label\2",
    r"(?<=\d without a label)": " (left out)",
}


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    """Answers only this computer, and about a user's texts only whoever has the token.

    A route learns from `request.state.owner` whether that was sent.
    """

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refused = scope["type"] == "http" and _turned_away(Request(scope), token)
        await (refused or app)(scope, receive, send_with_headers)

    return guard


def _turned_away(request: Request, token: str) -> JSONResponse | None:
    headers, path = request.headers, request.scope["path"]
    if not _LOCAL.fullmatch(host := headers.get("host", "")):  # A site can point its name at us.
        return _refusal(403, "This server answers only to the names 127.0.0.1 and localhost.")
    foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and path != "/"
    if foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        return _refusal(403, "This server answers no other site. A link may lead only to its page.")
    sent = request.query_params.get("token") or headers.get("authorization", "").rpartition(" ")[2]
    request.state.owner = secrets.compare_digest(sent.encode(), token.encode())
    if path.startswith("/api/") and path not in _FOR_PROGRAMS and not request.state.owner:
        return _refusal(403, NO_TOKEN)
    if int(headers.get("content-length", 0)) > MAX_BYTES:
        return _refusal(413, f"That is over {MAX_BYTES:,} bytes, the limit. Send a part.")
    return None


def _refusal(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": str(UserError(detail))}, status)  # It may quote anything.


def for_the_page(message: str) -> str:
    for pattern, words in _FOR_THE_PAGE.items():
        message = re.sub(pattern, words, message)
    return message


def _mistake(request: Request, error: UserError) -> JSONResponse:
    message = str(error) if request.url.path in _FOR_PROGRAMS else for_the_page(str(error))
    return _refusal(400, message)


def _invalid(_: Request, error: RequestValidationError) -> JSONResponse:
    """By the field's name, and without what was sent, which may be huge."""
    sentences = []
    for each in error.errors()[:3]:
        field = [part for part in each["loc"] if str(part).isidentifier()][-1]
        words, found = re.subn(r"^(Input|String|Value error,)", f"The {field}", each["msg"])
        sentences.append(f"{words}." if found else f"{words}: {field}.")
    return _refusal(422, " ".join(sentences))


HANDLERS: dict[Any, Any] = {
    UserError: _mistake,
    StaleError: lambda _, error: _refusal(409, str(error)),
    RequestValidationError: _invalid,
    ClientDisconnect: lambda *_: _refusal(499, "The client has left."),
    Exception: lambda _, error: _refusal(500, f"The server failed: {error!r}"),
}
