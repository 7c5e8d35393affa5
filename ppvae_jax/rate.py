"""Has people read a run's samples blind: for the paper's Table 3, or for their sense.

python -m ppvae_jax.rate sheet WORKDIR --out FOLDER
python -m ppvae_jax.rate table KEY SHEET...
python -m ppvae_jax.rate sense-sheet FILE... --out FOLDER
python -m ppvae_jax.rate sense-table KEY SHEET...
"""

import functools
import json
import pathlib
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence

import numpy as np
from etils import epath

from ppvae_jax.data.files import read_lines, read_text
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import ratings, sense
from ppvae_jax.runtime import atomic, console, files
from ppvae_jax.runtime.command import command
from ppvae_jax.storage.store import file_name


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser("python -m ppvae_jax.rate")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    add_command = functools.partial(commands.add_parser, allow_abbrev=False)
    sheet = add_command("sheet", help="write a blind sheet.csv and its key.csv")
    sheet.add_argument("workdir", metavar="WORKDIR", help="of a finished run")
    sheet.add_argument("-n", type=int, default=20, help="for each method and condition (20)")
    table = add_command("table", help="print the marks of filled sheets, one a rater")
    sense_sheet = add_command("sense-sheet", help="write a sheet that asks only about sense")
    sense_sheet.add_argument("files", nargs="+", metavar="FILE", help="a source: one text a line")
    sense_sheet.add_argument("-n", type=int, default=200, help="drawn from each (200)")
    sense_table = add_command("sense-table", help="print each source's share of sound texts")
    for each, texts in ((sheet, _rating_texts), (sense_sheet, _sense_texts)):
        each.add_argument("--out", type=pathlib.Path, required=True, metavar="FOLDER")
        each.add_argument("--seed", type=int, default=0, help="of the order")
        each.set_defaults(action=functools.partial(_sheet, texts))
    for each, rows in ((table, _rating_rows), (sense_table, _sense_rows)):
        each.add_argument("key", type=pathlib.Path, metavar="KEY")
        each.add_argument("sheets", type=pathlib.Path, nargs="+", metavar="SHEET")
        each.set_defaults(action=functools.partial(_table, rows))
    arguments = parser.parse_args(argv)
    with command():
        arguments.action(arguments)


def _sheet(texts: Callable[[Namespace], tuple[str, str]], arguments: Namespace) -> None:
    paths = [arguments.out / name for name in ("sheet.csv", "key.csv")]
    if taken := [path for path in paths if path.exists()]:
        raise UserError(f"{taken[0]} exists, and raters may be using it. Name another folder.")
    if arguments.n < 1:
        raise UserError(f"-n is {arguments.n}, but must be above 0.")
    for path, text in zip(paths, texts(arguments), strict=True):
        atomic.write(path, text)
    console.note(f"Give each rater a copy of {paths[0]}, and keep {paths[1]} from them.")


def _table(rows: Callable[[Namespace], list[list[str]]], arguments: Namespace) -> None:
    if len({path.resolve() for path in arguments.sheets}) < len(arguments.sheets):
        raise UserError("A sheet is named twice, and would agree with itself.")
    headings, *cells = rows(arguments)
    console.print_table(headings, cells)


def _rating_texts(arguments: Namespace) -> tuple[str, str]:
    samples = _first_samples(files.absolute(arguments.workdir), arguments.n)
    return ratings.sheet_and_key(samples, arguments.seed)


def _rating_rows(arguments: Namespace) -> list[list[str]]:
    key = ratings.read_key(arguments.key)
    return ratings.table(key, np.stack([ratings.read_marks(p, key) for p in arguments.sheets]))


def _sense_texts(arguments: Namespace) -> tuple[str, str]:
    sources = {name: read_lines(pathlib.Path(name)) for name in arguments.files}
    if empty := [name for name, texts in sources.items() if not texts]:
        raise UserError(f"{empty[0]} has no text.")
    return sense.sheet_and_key(sources, arguments.n, arguments.seed)


def _sense_rows(arguments: Namespace) -> list[list[str]]:
    rows = [
        [name, f"{found['sound']:.2f}", f"{found['nonsense']:.2f}", str(found["marks"])]
        for name, found in sense.shares(arguments.key, arguments.sheets).items()
    ]
    return [["source", "sound", "nonsense", "marks"], *rows]


def _first_samples(workdir: epath.Path, count: int) -> dict[ratings.Source, list[str]]:
    try:
        rows = json.loads(read_text(workdir / "results.json"))["rows"]
        sources = [ratings.Source(r["task"], r["method"], c) for r in rows for c in r["conditions"]]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{workdir / 'results.json'} is damaged or not ours.") from error
    return {
        s: read_lines(workdir / "samples" / s.method / f"{file_name(s.condition)}.txt")[:count]
        for s in sources
        if s.method != "real"
    }


if __name__ == "__main__":
    main()
