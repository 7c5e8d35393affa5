"""Has people read a run's samples blind: for the paper's Table 3, or for their sense.

python -m ppvae_jax.rate sheet WORKDIR --out FOLDER
python -m ppvae_jax.rate table KEY SHEET...
python -m ppvae_jax.rate sense-sheet FILE... --out FOLDER
python -m ppvae_jax.rate sense-table KEY SHEET...
"""

import functools
import json
import pathlib
import random
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from ppvae_jax.data.files import read_lines, read_text
from ppvae_jax.data.words import natural, sentence_of
from ppvae_jax.errors import UserError
from ppvae_jax.evaluation import ratings
from ppvae_jax.runtime import atomic, console, files
from ppvae_jax.runtime.command import command
from ppvae_jax.storage.store import file_name


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser("python -m ppvae_jax.rate")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    add_command = functools.partial(commands.add_parser, allow_abbrev=False)
    sheet = add_command("sheet", help="write a blind sheet.csv and its key.csv")
    sheet.add_argument("workdir", metavar="WORKDIR", help="of a finished run")
    sheet.add_argument("-n", type=int, default=20, help="for each method and condition (20)")
    table = add_command("table", help="print the marks of filled sheets, one a rater")
    sense_sheet = add_command("sense-sheet", help="write a sheet that asks only about sense")
    sense_sheet.add_argument("files", nargs="+", metavar="FILE", help="a source: one text a line")
    sense_sheet.add_argument("-n", type=int, default=200, help="drawn from each (200)")
    sense_table = add_command("sense-table", help="print each source's share of sound texts")
    for each in (sheet, sense_sheet):
        each.add_argument("--out", type=pathlib.Path, required=True, metavar="FOLDER")
        each.add_argument("--seed", type=int, default=0, help="of the order")
    for each in (table, sense_table):
        each.add_argument("key", type=pathlib.Path, metavar="KEY")
        each.add_argument("sheets", type=pathlib.Path, nargs="+", metavar="SHEET")
    arguments = parser.parse_args(argv)
    with command():
        if arguments.command == "table":
            headings, *rows = ratings.rating_table(arguments.key, arguments.sheets)
            console.print_table(headings, rows)
        elif arguments.command == "sense-table":
            rows = [
                [source, f"{found['sound']:.2f}", f"{found['nonsense']:.2f}", str(found["marks"])]
                for source, found in ratings.sense_shares(arguments.key, arguments.sheets).items()
            ]
            console.print_table(["source", "sound", "nonsense", "marks"], rows)
        else:
            _write_sheet(arguments)


def _write_sheet(arguments: Namespace) -> None:
    paths = [arguments.out / name for name in ("sheet.csv", "key.csv")]
    if taken := [path for path in paths if path.exists()]:
        raise UserError(f"{taken[0]} exists, and raters may be using it. Name another folder.")
    if arguments.n < 1:
        raise UserError(f"-n is {arguments.n}, but must be above 0.")
    rng = random.Random(arguments.seed)
    if arguments.command == "sheet":
        survey, items = ratings.RATING, _first_samples(arguments.workdir, arguments.n)
    else:
        survey, items = ratings.SENSE, _random_texts(arguments.files, arguments.n, rng)
    rng.shuffle(items)
    for path, text in zip(paths, ratings.sheet_and_key(survey, items), strict=True):
        atomic.write(path, text)
    console.note(f"Give each rater a copy of {paths[0]}, and keep {paths[1]} from them.")


def _first_samples(folder: str, count: int) -> list[dict[str, str]]:
    workdir = files.absolute(folder)
    try:
        rows = json.loads(read_text(workdir / "results.json"))["rows"]
        sources = [(row["task"], row["method"], c) for row in rows for c in row["conditions"]]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{workdir / 'results.json'} is damaged or not ours.") from error
    return [
        dict(task=task, method=method, condition=name, sentence=natural(sentence))
        for task, method, name in sources
        if method != "real"
        for sentence in read_lines(workdir / f"samples/{method}/{file_name(name)}.txt")[:count]
    ]


def _random_texts(sources: Sequence[str], count: int, rng: random.Random) -> list[dict[str, str]]:
    """All in one case and spacing, which would otherwise give their sources away."""
    items = []
    for source in dict.fromkeys(sources):
        if not (texts := read_lines(pathlib.Path(source))):
            raise UserError(f"{source} has no text.")
        for text in rng.sample(texts, min(count, len(texts))):
            items.append(dict(source=source, text=natural(sentence_of(text)).lower()))
    return items


if __name__ == "__main__":
    main()
