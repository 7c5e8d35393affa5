"""Reading text files, whichever editor saved them."""

import math
import pathlib
import re

import chardet
from etils import epath

from ppvae_jax.errors import UserError

# No editor saves these today. Plain ASCII such as "C+AGE-" or "~{" can pass for the first two, and
# Windows' apostrophe and pound sign for the others.
_OBSOLETE = ("utf-7", "hz", "mac-latin2", "cp737")
_FAULT, _WESTERN = "\N{REPLACEMENT CHARACTER}", re.compile("[\xa0-\u017f\u2010-\u20ac]")
_CJK, _NEAR = ("zh", "ja", "ko"), 0.85


def read_bytes(path: pathlib.Path | epath.Path) -> bytes:
    """The content of a file that the user named."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or 'it is missing'}.") from error


def read_text(path: pathlib.Path | epath.Path) -> str:
    """The text of a file that the user named, in the encoding that chardet finds."""
    return decode(read_bytes(path), str(path))[0]


def read_lines(path: pathlib.Path | epath.Path) -> list[str]:
    """The non-blank lines of a text file, stripped."""
    return [stripped for line in lines_of(read_text(path)) if (stripped := line.strip())]


def decode(
    content: bytes, name: str, encoding: str | None = None, fix: str = ""
) -> tuple[str, str]:
    """The text of some bytes, without a byte-order mark, and the name of their encoding.

    Args:
        content: all of a file.
        name: what messages call the file.
        encoding: a name that Python knows. Without one, chardet finds it.
        fix: a sentence to end the message with, if the bytes are no text.
    """
    encoding = encoding or _encoding_of(content)
    try:
        if encoding and "\0" not in (text := content.decode(encoding)):
            return text.removeprefix("\N{BYTE ORDER MARK}"), encoding
        cause = f" in {encoding}: it has NUL characters" if encoding else ""
    except UnicodeDecodeError as error:
        before = content[: error.start].decode(encoding or "ascii", errors="replace")
        cause = f" in {encoding}, at line {len(lines_of(before + '.')):,}"
    except (LookupError, ValueError) as error:
        raise UserError(
            f"{encoding!r} is no encoding. Name one such as utf-8 or cp1252."
        ) from error
    raise UserError(f"{name} is not text{cause}. Save it as UTF-8. {fix}".strip())


def lines_of(text: str) -> list[str]:
    """Not `splitlines`, which also breaks at form feeds and other characters inside a line."""
    return re.split("\r\n|[\r\n]", text.removesuffix("\n").removesuffix("\r"))


def _encoding_of(content: bytes) -> str | None:
    """chardet's choice. Where that may garble the text it is UTF-8, which fails at some line."""
    whole = len(content) + 1  # The first accent may be in the last line.
    guesses = chardet.detect_all(
        content, True, max_bytes=whole, compat_names=False, exclude_encodings=_OBSOLETE
    )
    best = guesses[0]
    if not (encoding := best["encoding"]) or encoding.startswith(("ascii", "utf")):
        return encoding
    lines = [line for line in lines_of(content.decode(errors="replace")) if not line.isascii()]
    faults = sum(line.count(_FAULT) for line in lines)
    beyond = sum(len(line) - len(line.encode("ascii", "ignore")) for line in lines)
    # A line of another encoding can be valid UTF-8 by chance, but hardly as Western letters.
    pasted = any(_FAULT not in line and _WESTERN.search(line) for line in lines)
    if beyond >= 2 * faults > 0 or (pasted and best["language"] not in _CJK):
        return "utf-8"
    # With a sign or two beyond ASCII, many fit alike. Of equals, Windows' is by far the commonest.
    windows = sum(each["confidence"] for each in guesses if each["encoding"] == "cp1252")
    if math.isclose(windows, best["confidence"]):
        return "cp1252"
    rival = windows > _NEAR * best["confidence"]
    return "utf-8" if rival and content.decode(encoding) != content.decode("cp1252") else encoding
