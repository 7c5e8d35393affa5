"""An OpenAI-compatible server that the user has named. No other file sends it anything."""

import contextlib
import os
import re
import urllib.parse
from typing import Any, NamedTuple

from ppvae_jax.errors import UserError, check_types

_KEY = "PPVAE_API_KEY"
_RETRIES = 4  # With waits that double, of about 8 seconds in all unless the server asks for more.
_TIMEOUT = 1_800  # Seconds. A laptop may take minutes for a reply, and answer one at a time.
_THIS_MACHINE = re.compile(r"localhost|127\.[\d.]+|0\.0\.0\.0|::1")
_ADVICE = {
    404: "Check the name after --decoder, and the URL, which mostly ends in /v1.",
    429: "Wait, or check your quota, and run the same command.",
}


class Reply(NamedTuple):
    text: str
    ending: str  # Such as "stop", "length" or "content_filter".
    tokens_read: int = 0
    tokens_written: int = 0


class Server:
    """One model there. Making it sends nothing."""

    def __init__(self, url: str, model: str | None):
        check_types(str, server=url)
        self._url, self._key = _checked(url), os.environ.get(_KEY, "").strip()
        if not model:
            raise UserError("Name the server's model too, with --decoder NAME.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"{_KEY} has a character that no key has. Set it again.")
        self.model, self.host = model, self._url.netloc  # A path could hold a key.
        import openai  # Slow to import.

        http = openai.DefaultHttpx2Client(
            timeout=openai.Timeout(_TIMEOUT, connect=5),
            follow_redirects=False,
            trust_env=not _THIS_MACHINE.fullmatch(self._url.hostname or ""),  # Proxies.
            event_hooks={"request": [self._set_headers]},
        )
        self._client = openai.OpenAI(
            base_url=self._url.geturl(), api_key="unsent", max_retries=_RETRIES, http_client=http
        )

    def ask(self, message: str, **sampling: Any) -> Reply:
        import openai

        try:
            completion = self._client.chat.completions.create(
                model=self.model, messages=[{"role": "user", "content": message}], **sampling
            )
            return _reply(completion.to_dict(warnings=False))
        except openai.APIStatusError as error:
            fault = self._declined(error.status_code, error.body)
        except openai.APIConnectionError as error:
            why = self._quoted(error.__cause__ or error)
            fault = f"does not answer: {why}. Start it, or check the URL."
        except (ValueError, LookupError, TypeError, AttributeError):
            fault = "sent no chat reply. Its URL mostly ends in /v1."
        raise UserError(f"The server at {self.host} {fault}")  # Its cause may hold a key.

    def _set_headers(self, request: Any) -> None:
        """All anew, since the client adds whatever the variables OPENAI_* hold."""
        request.headers.clear()
        request.headers["Host"] = request.url.netloc.decode()
        request.headers["User-Agent"] = "ppvae-jax"
        request.headers["Content-Type"] = "application/json"
        request.headers["Content-Length"] = str(len(request.content))
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    def _declined(self, status: int, body: Any) -> str:
        if status in (401, 403):  # Its own words may hold a part of the key.
            fault = f"refuses the key in {_KEY}" if self._key else f"wants a key in {_KEY}"
            return f"{fault} (HTTP {status})."
        if status < 400:
            return "redirects, and examples go only where you send them. Name its final URL."
        said = self._quoted(body.get("message", body) if isinstance(body, dict) else body)
        advice = _ADVICE.get(status, "Fix that, and run the same command.")
        return f"answers HTTP {status} for {self.model}: {said}. {advice}"

    def _quoted(self, said: object) -> str:
        text = str(said)
        for secret in filter(None, [self._key, self._url.path.strip("/")]):
            text = text.replace(secret, "...")
        return " ".join(text.split())[:200].rstrip(".")


def _checked(url: str) -> urllib.parse.SplitResult:
    """No message repeats it."""
    if re.search("[@?#]", url):
        raise UserError(f"The server's URL may have no password or query. Put a key in {_KEY}.")
    with contextlib.suppress(ValueError):
        found = urllib.parse.urlsplit(url.rstrip("/").removesuffix("/chat/completions"))
        plain = re.fullmatch("[!-~]+", url) and found.hostname and found.port != 0
        if plain and found.scheme in ("http", "https") and found.netloc.encode("idna"):
            return found
    raise UserError("--server takes a URL such as http://localhost:11434/v1.")


def _reply(answer: Any) -> Reply:
    choice, usage = answer["choices"][0], answer.get("usage") or {}
    message, ending = choice["message"], str(choice.get("finish_reason"))
    tokens = (int(usage.get(key) or 0) for key in ("prompt_tokens", "completion_tokens"))
    text = (message.get("content") or "").encode(errors="replace").decode()
    return Reply(text, "content_filter" if message.get("refusal") else ending, *tokens)
