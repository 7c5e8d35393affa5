"""Reading text files, whichever editor saved them."""

import pathlib
import re

import chardet
from etils import epath

from ppvae_jax.errors import UserError

# No editor saves these today. Plain ASCII such as "C+AGE-" or "~{" can pass for the first two, and
# Windows' apostrophe and pound sign for the others.
_OBSOLETE = ("utf-7", "hz", "mac-latin2", "cp737")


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
    if encoding is None:
        whole = len(content) + 1  # The first accent may be in the last line.
        encoding = chardet.detect(
            content, max_bytes=whole, compat_names=False, exclude_encodings=_OBSOLETE
        )["encoding"]
    try:
        if encoding and "\0" not in (text := content.decode(encoding)):
            return text.removeprefix("\N{BYTE ORDER MARK}"), encoding
        cause = f" in {encoding}: it has NUL characters" if encoding else ""
    except UnicodeError:
        cause = f" in {encoding}"
    except (LookupError, ValueError) as error:
        raise UserError(
            f"{encoding!r} is no encoding. Name one such as utf-8 or cp1252."
        ) from error
    raise UserError(f"{name} is not text{cause}. Save it as UTF-8. {fix}".strip())


def lines_of(text: str) -> list[str]:
    """Not `splitlines`, which also breaks at form feeds and other characters inside a line."""
    return re.split("\r\n|[\r\n]", text.removesuffix("\n").removesuffix("\r"))
