"""A file of any format as a grid. Its first bytes, its ending and its first lines tell which."""

import gzip
import io
import os
import pathlib
import re
import sys
import zlib
from typing import IO

from ppvae_jax.data.files import decode
from ppvae_jax.errors import UserError
from ppvae_jax.tables import records
from ppvae_jax.tables.delimited import read_delimited
from ppvae_jax.tables.grid import Grid, check_limits
from ppvae_jax.tables.reading import Reading

STANDARD_INPUT = "standard input"
_JSON, _YAML = (".json", ".jsonl", ".ndjson"), (".yml", ".yaml")
TABLES = (".csv", ".tsv", ".xlsx", ".parquet", *_JSON, *_YAML)
_FENCE = re.compile(r"\s*```\w*\r?\n")  # Around what was copied from a chat or a README.
_MARKUP = re.compile(r"\s*(<\?xml|<!doctype html|<html|<table|@relation |## intent:|\{\\rtf)", re.I)
_RASA = re.compile(r"^nlu: *\r?\n\s*[-#]", re.M)
_CHUNK_BYTES = 2**20


def read_source(path: str) -> tuple[str, bytes]:
    """What messages call a file, or for "-" standard input, and its content."""
    name = STANDARD_INPUT if path == "-" else path
    if path == "-" and (sys.stdin is None or sys.stdin.closed):
        raise UserError("Cannot read standard input: it is closed. Name a file.")
    try:
        if path == "-":
            return name, _drain(sys.stdin.buffer, name)
        with open(os.path.expanduser(path), "rb") as file:
            check_limits(name, os.fstat(file.fileno()).st_size)
            return name, _drain(file, name)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from error


def read_grid(name: str, content: bytes, reading: Reading) -> Grid:
    content, ending = _unpacked(name, content), unpacked_name(name).suffix.lower()
    if content.startswith(b"PK\3\4"):
        from ppvae_jax.tables import workbook  # Slow to import, as `arrow` is.

        return workbook.read_workbook(content, name, reading.sheet)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{name} is an old or locked workbook. Save it as .xlsx or .csv.")
    if content.startswith(b"PAR1") and (ending == ".parquet" or content.endswith(b"PAR1")):
        from ppvae_jax.tables import arrow

        return arrow.read_parquet(content, name)

    text, encoding = read_text(name, content, reading)
    if fence := _FENCE.match(text):
        text = text[fence.end() :].rstrip().removesuffix("```")
    free = reading.separator is None and ending not in (*_JSON, *_YAML)  # To go by its looks.
    if free and _MARKUP.match(text):
        raise UserError(
            f"{name} is markup, and no table. Save it as .csv, or if each line is one text, "
            "pass --separator none."
        )
    try:
        if ending in _YAML or (free and _RASA.search(text[:1_000])):
            grid = records.read_rasa(text, name)
        elif ending in _JSON or (free and records.looks_like_json(text, whole=ending == ".txt")):
            grid = records.read_json(text, name, reading)
        else:
            grid = read_delimited(text, name, ending, reading)
    except RecursionError as error:
        raise UserError(f"{name} is nested too deep to read.") from error
    return grid._replace(encoding=encoding)


def read_text(name: str, content: bytes, reading: Reading) -> tuple[str, str]:
    """A file's text, and the name of its encoding."""
    fix = "Or name its encoding with --encoding."
    return decode(_unpacked(name, content), name, reading.encoding, fix)


def unpacked_name(path: str) -> pathlib.PurePath:
    """A file's name once it is unpacked: reviews.csv for reviews.csv.gz."""
    return pathlib.PurePath(path[:-3] if path.lower().endswith(".gz") else path)


def _unpacked(name: str, content: bytes) -> bytes:
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        return _drain(gzip.GzipFile(fileobj=io.BytesIO(content)), name)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{name} is a damaged gzip file. Pack it again.") from error


def _drain(stream: IO[bytes] | gzip.GzipFile, name: str) -> bytes:
    """In chunks, since one read of the limit would reserve that much memory."""
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        content.write(chunk)
        check_limits(name, content.tell())
    return content.getvalue()
