"""Every failure is answered as `{"detail": one message}`, in words that fit who asked."""

import re
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from ppvae_jax.errors import UserError
from ppvae_jax.storage.reviews import StaleError
from ppvae_jax.tools.review.guard import FOR_PROGRAMS, refusal

# The commands' messages name flags, where the page has fields. Any other flag's sentence goes.
_FOR_THE_PAGE = {
    r"is not text\. Save it as UTF-8.*": "holds no table and no text. Choose a file such as .csv.",
    r"plug them with --from english": "start ppvae serve without a model's name",
    r"([Pp])ass (--(?![a-z]+-column|force)[a-z-]+) ([^\s,.]+)": r"\1ut \3 in \2",
    r"Pass (?=--\w+-column)": "Use ",
    r"--(text|label)-(column|separator)\b": r"the \1 \2 box",
    r"--(sheet|separator|encoding|split|missing)\b": r"the \1 box",
    r"(?:(?<=\.) |^)[^.\n]*(?<!\S)--[a-z][^.\n]*\.": "",
    r"(?<=\. )the (?=[\w ]+ box)": "The ",
    r"\b(all|no) condition(s?)\b": r"\1 label\2",
    r"(?<=\d without a label)": " (left out)",
}


def for_the_page(message: str) -> str:
    for pattern, words in _FOR_THE_PAGE.items():
        message = re.sub(pattern, words, message)
    return message


def _mistake(request: Request, error: UserError) -> JSONResponse:
    return refusal(
        400, str(error) if request.url.path in FOR_PROGRAMS else for_the_page(str(error))
    )


def _invalid(_: Request, error: RequestValidationError) -> JSONResponse:
    """By the field's name, and without what was sent, which may be huge."""
    sentences = []
    for each in error.errors()[:3]:
        field = [part for part in each["loc"] if str(part).isidentifier()][-1]
        words, found = re.subn(r"^(Input|String|Value error,)", f"The {field}", each["msg"])
        sentences.append(f"{words}." if found else f"{words}: {field}.")
    return refusal(422, " ".join(sentences))


HANDLERS: dict[Any, Any] = {
    UserError: _mistake,
    StaleError: lambda _, error: refusal(409, str(error)),
    RequestValidationError: _invalid,
    ClientDisconnect: lambda *_: refusal(499, "The client has left."),
    Exception: lambda _, error: refusal(500, f"The server failed: {error!r}"),
}
