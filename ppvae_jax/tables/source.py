"""The bytes of a file or of standard input, unpacked, and within the limit."""

import gzip
import io
import os
import pathlib
import sys
import zlib
from typing import IO, NamedTuple

from ppvae_jax.errors import UserError

MAX_BYTES = 2**30  # Of a file, and of what it unpacks to.
STANDARD_INPUT = "standard input"
_CHUNK_BYTES = 2**20


class Source(NamedTuple):
    name: str  # What messages call it.
    ending: str  # In lower case, and without .gz.
    content: bytes


def read_source(path: str) -> Source:
    """`path` is a file's, or "-" for standard input."""
    name = STANDARD_INPUT if path == "-" else path
    if path == "-" and (sys.stdin is None or sys.stdin.closed):
        raise UserError("Cannot read standard input: it is closed. Name a file.")
    try:
        if path == "-":
            content = _drain(sys.stdin.buffer, name)
        else:
            with open(os.path.expanduser(path), "rb") as file:
                check_size(os.fstat(file.fileno()).st_size, name)
                content = _drain(file, name)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from error
    return source_of(name, content)


def source_of(name: str, content: bytes) -> Source:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = _drain(gzip.GzipFile(fileobj=io.BytesIO(content)), name)
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(f"{name} is a damaged gzip file. Pack it again.") from error
    return Source(name, unpacked_name(name).suffix.lower(), content)


def unpacked_name(path: str) -> pathlib.PurePath:
    """A file's name once it is unpacked: reviews.csv for reviews.csv.gz."""
    return pathlib.PurePath(path[:-3] if path.lower().endswith(".gz") else path)


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{name} holds over {MAX_BYTES:,} bytes, the limit. Use a part of it.")


def _drain(stream: IO[bytes] | gzip.GzipFile, name: str) -> bytes:
    """In chunks, since one read of the limit would reserve that much memory."""
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        content.write(chunk)
        check_size(content.tell(), name)
    return content.getvalue()
