"""Has people rate a run's samples, as for the paper's Table 3.

python -m ppvae_jax.rate sheet WORKDIR --out FOLDER
python -m ppvae_jax.rate table KEY SHEET...
"""

import argparse
import functools
import json
import pathlib
from collections.abc import Sequence

import numpy as np

from ppvae_jax.data.files import read_lines, read_text
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import ratings
from ppvae_jax.runtime import console
from ppvae_jax.runtime.command import command
from ppvae_jax.storage import atomic
from ppvae_jax.storage.store import file_name


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m ppvae_jax.rate")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    add_command = functools.partial(commands.add_parser, allow_abbrev=False)
    sheet = add_command("sheet", help="write a blind sheet.csv and its key.csv")
    sheet.add_argument("workdir", type=pathlib.Path, metavar="WORKDIR", help="of a finished run")
    sheet.add_argument("--out", type=pathlib.Path, required=True, metavar="FOLDER")
    sheet.add_argument("-n", type=int, default=20, help="for each method and condition (20)")
    sheet.add_argument("--seed", type=int, default=0, help="of the order")
    sheet.set_defaults(action=_sheet)
    table = add_command("table", help="print the marks of filled sheets, one a rater")
    table.add_argument("key", type=pathlib.Path, metavar="KEY")
    table.add_argument("sheets", type=pathlib.Path, nargs="+", metavar="SHEET")
    table.set_defaults(action=_table)
    arguments = parser.parse_args(argv)
    with command():
        arguments.action(arguments)


def _sheet(arguments: argparse.Namespace) -> None:
    paths = [arguments.out / name for name in ("sheet.csv", "key.csv")]
    if taken := [path for path in paths if path.exists()]:
        raise UserError(f"{taken[0]} exists, and raters may be using it. Name another folder.")
    if arguments.n < 1:
        raise UserError(f"-n is {arguments.n}, but must be above 0.")
    samples = _first_samples(arguments.workdir, arguments.n)
    for path, text in zip(paths, ratings.sheet_and_key(samples, arguments.seed), strict=True):
        atomic.write(path, text)
    console.note(f"Give each rater a copy of {paths[0]}, and keep {paths[1]} from them.")


def _table(arguments: argparse.Namespace) -> None:
    if len({path.resolve() for path in arguments.sheets}) < len(arguments.sheets):
        raise UserError("A sheet is named twice, and would agree with itself.")
    key = ratings.read_key(arguments.key)
    marks_RxNxQ = np.stack([ratings.read_marks(path, key) for path in arguments.sheets])
    headings, *cells = ratings.table(key, marks_RxNxQ)
    console.print_table(headings, cells)


def _first_samples(workdir: pathlib.Path, count: int) -> dict[ratings.Source, list[str]]:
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
