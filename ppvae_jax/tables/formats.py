"""A file of any format as a grid. Its first bytes, its ending and its first lines tell which."""

import re

from ppvae_jax.data.files import decode, lines_of
from ppvae_jax.errors import UserError
from ppvae_jax.tables.delimited import read_delimited
from ppvae_jax.tables.grid import Grid
from ppvae_jax.tables.parquet import read_parquet
from ppvae_jax.tables.rasa import looks_like_rasa, read_rasa
from ppvae_jax.tables.reading import Reading
from ppvae_jax.tables.records import looks_like_json, read_json
from ppvae_jax.tables.source import Source, read_source

_JSON, _YAML = (".json", ".jsonl", ".ndjson"), (".yml", ".yaml")
_TABLES = (".csv", ".tsv", ".xlsx", ".parquet", *_JSON, *_YAML)
_FENCE = re.compile(r"\s*```\w*\r?\n")  # Around what was copied from a chat or a README.
_MARKUP = re.compile(r"\s*(<\?xml|<!doctype html|<html|<table|@relation |## intent:|\{\\rtf)", re.I)


def read_grid(source: Source, reading: Reading) -> Grid:
    name, ending, content = source
    if content.startswith(b"PK\3\4"):
        from ppvae_jax.tables.workbook import read_workbook

        return read_workbook(content, name, reading.sheet)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{name} is an old or locked workbook. Save it as .xlsx or .csv.")
    if content.startswith(b"PAR1") and (ending == ".parquet" or content.endswith(b"PAR1")):
        return read_parquet(content, name)

    text, encoding = _decode(source, reading)
    if fence := _FENCE.match(text):
        text = text[fence.end() :].rstrip().removesuffix("```")
    free = reading.separator is None and ending not in (*_JSON, *_YAML)  # To go by its looks.
    if free and _MARKUP.match(text):
        raise UserError(
            f"{name} is markup, and no table. Save it as .csv, or if each line is one text, "
            "pass --separator none."
        )
    if ending in _YAML or (free and looks_like_rasa(text)):
        grid = read_rasa(text, name)
    elif ending in _JSON or (free and looks_like_json(text, whole=ending == ".txt")):
        grid = read_json(text, name, reading.split)
    else:
        grid = read_delimited(text, name, ending, reading)
    return grid._replace(encoding=encoding, obeyed=grid.obeyed | {"encoding"})


def read_all_lines(path: str, reading: Reading) -> list[str]:
    """Of a text file, or for "-" of standard input. Blank ones are kept, and none is cut."""
    source = read_source(path)
    if source.ending in _TABLES:
        raise UserError(f"{source.name} is a table. Save its texts as a .txt file, one a line.")
    obeyed = {"encoding", "separator"} if reading.separator == "none" else {"encoding"}
    if unused := reading.given() - obeyed:
        raise UserError(
            f"{source.name} is read a line at a time. Leave out {reading.spelled(unused)}."
        )
    text, _ = _decode(source, reading)
    return lines_of(text) if text else []


def _decode(source: Source, reading: Reading) -> tuple[str, str]:
    fix = "Or name its encoding with --encoding."
    return decode(source.content, source.name, reading.encoding, fix)
