"""The commands' arguments. Each is passed by its name to the function in `commands`."""

import argparse
import pathlib
from typing import Any, NoReturn

from ppvae_jax.tables.table import Reading

_MODEL = "a model folder, or a shipped model: english, news, or yelp (non-commercial)"
_CONDITION = "repeat it for texts that meet several"
_FILE = "text, CSV, JSON, .xlsx, Parquet or Rasa's YAML, or - for standard input"
_OUT = ".csv, .tsv, .xlsx, .jsonl, .parquet or .txt, or - for standard output"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


class _Read(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if not value:
            parser.error(f"{flag} is empty")
        field = self.option_strings[0].removeprefix("--").replace("-", "_")
        namespace.reading = namespace.reading._replace(**{field: value})


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="ppvae", description="Controllable text generation with PPVAE.")
    commands = top.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name, purpose, add_arguments in (
        ("augment", "write new rows for each label of a small table", _augment),
        ("pretrain", "train a backbone on your own texts", _pretrain),
        ("plug", "teach a model conditions from examples", _plug),
        ("unplug", "remove conditions from a model", _unplug),
        ("copy", "copy conditions into another model folder, or a new one", _copy),
        ("generate", "write texts that meet a condition", _generate),
        ("edit", "rewrite each line of a file to meet a condition", _edit),
        ("score", "give each text its likeliest condition, and a confidence", _score),
        ("evaluate", "measure a generated table beside real rows", _evaluate),
        ("serve", "read, keep and reject rows in the browser, and answer programs", _serve),
        ("inspect", "show how a file is read, or what a model holds", _inspect),
        ("reconstruct", "encode texts, and decode them again", _reconstruct),
        ("interpolate", "decode the latents between two texts", _interpolate),
    ):
        add_arguments(
            commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        )
    return top


def _augment(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=_FILE)
    how_many = parser.add_mutually_exclusive_group(required=True).add_argument
    how_many("--per-label", type=_count, metavar="N", help="new rows for each label")
    how_many("--up-to", type=_count, metavar="N", help="fill each label to so many rows in all")
    add("--out", required=True, type=pathlib.Path, metavar="FILE", help=_OUT)
    add("--with-inputs", action="store_true", help="also write the given rows, with all columns")
    add("--keep", metavar="MODEL", help="save the model there, with a condition for each label")
    add("--unlabelled", action="append", default=[], metavar="FILE", help="more text of the kind")
    add("--from", dest="source", metavar="MODEL", help=f"take the backbone of {_MODEL}")
    add("--minutes", type=float, metavar="M", help="stop by then, with the rows that there are")
    add("--force", action="store_true", help="replace the --out file, and --keep's conditions")
    add("--descriptions", metavar="FILE", help="a table of labels, and of what each means")
    purpose = "prompt a published model, adapt one, or train from nothing (default: by the texts)"
    add("--backbone", choices=("english", "lm", "scratch"), help=purpose)
    _published(parser)
    _server(parser)
    _seed(parser)
    _reading(parser)


def _pretrain(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help=_FILE)
    add("--out", required=True, metavar="MODEL", help="a new folder")
    add("--minutes", type=float, default=15.0, metavar="M", help="at most so long (default: 15)")
    add("--steps", type=_count, metavar="N", help="so many steps, however long they take")
    add("--drop-long", action="store_true", help="leave out long texts instead of splitting them")
    add("--force", action="store_true", help="replace MODEL, with its conditions, if it exists")
    purpose = "adapt a published English model, or train from nothing (default: by the texts)"
    add("--backbone", choices=("lm", "scratch"), help=purpose)
    _published(parser)
    _seed(parser)
    _reading(parser)


def _plug(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model folder, or with --from a new one")
    add("files", nargs="*", metavar="FILE", help="a condition for each label, or else for the file")
    add("--from", dest="source", metavar="MODEL", help=f"start from {_MODEL}")
    add("--name", help="make all the texts one condition of this name")
    add("--describe", metavar="TEXT", help="on english, what it means. It then needs no FILE")
    add("--alone", action="store_true", help="the new conditions do not exclude each other")
    add("--negative", action="append", default=[], metavar="NAME", help="a condition they exclude")
    add("--force", action="store_true", help="replace conditions of the same names")
    _published(parser)
    _server(parser)
    _seed(parser)
    _reading(parser)


def _unplug(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder")
    parser.add_argument("names", nargs="+", metavar="NAME")


def _copy(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("to", metavar="FOLDER", help="a new folder, or a model with the same backbone")
    add("names", nargs="*", metavar="NAME", help="the conditions (default: all)")
    add("--force", action="store_true", help="replace conditions of the same names")


def _generate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    which = parser.add_mutually_exclusive_group().add_argument
    which("-c", "--condition", action="append", default=[], metavar="NAME", help=_CONDITION)
    which("--each", action="store_true", help="N texts for each condition, with its name")
    _exclude(parser)
    add("-n", type=_count, default=10, help="how many (default: 10)")
    add("--unique", action="store_true", help="no text twice for a condition")
    add("--novel", action="store_true", help="no text that the model was trained on")
    add("--variety", type=float, default=1.0, metavar="V", help="0 to 2 (default: 1)")
    add("--temperature", type=float, metavar="T", help="draw each token; 0 takes the likeliest")
    add("--top-p", type=float, default=1.0, metavar="P", help="draw among the likeliest only")
    add("--beams", type=_count, default=1, metavar="K", help="use beam search")
    add("--begin", default="", metavar="TEXT", help="every text's first words")
    add("--with", dest="with_", action="append", metavar="WORDS", help="that every text has")
    add("--without", action="append", metavar="WORDS", help="that no text has")
    _server(parser, with_decoder=True)
    _out(parser)
    _seed(parser)
    _raw(parser)


def _edit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("file", metavar="FILE", help="a text a line, or - for standard input")
    add("-c", "--condition", action="append", default=[], metavar="NAME", help=_CONDITION)
    _exclude(parser)
    add(
        "--strength",
        type=float,
        default=1.0,
        metavar="S",
        help="0 to 4: more is surer (default: 1)",
    )
    _out(parser)
    _seed(parser)
    _raw(parser)
    _reading(parser)


def _score(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("file", metavar="FILE", help=_FILE)
    purpose = "repeat it for those to choose among (default: all)"
    add("-c", "--condition", action="append", default=[], metavar="NAME", help=purpose)
    _out(parser)
    _reading(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=f"the generated rows: {_FILE}")
    add("--real", required=True, metavar="FILE", help="real rows with the same labels")
    add("--test", metavar="FILE", help="other real rows, on which to see if the new ones help")
    add("--encoder", metavar="NAME", help="for --test, another published encoder")
    add("--json", dest="as_json", action="store_true", help="for programs")
    _reading(parser)


def _serve(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", default="english", metavar="MODEL", help=f"{_MODEL} (default: english)")
    add("--port", type=_count, metavar="P", help="default: 8642, or if that is taken any free one")
    _server(parser, with_decoder=True)


def _inspect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="FILE|MODEL")
    parser.add_argument("--json", dest="as_json", action="store_true", help="for programs")
    _reading(parser)


def _reconstruct(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("texts", nargs="+", metavar="TEXT")
    _raw(parser)


def _interpolate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("texts", nargs=2, metavar="TEXT")
    parser.add_argument("-n", type=_count, default=7, help="points, with both ends (default: 7)")
    _raw(parser)


def _exclude(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--not", dest="exclude", action="append", default=[], metavar="NAME", help="one to avoid"
    )


def _out(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=pathlib.Path, default="-", metavar="FILE", help=f"{_OUT}, the default")
    add("--force", action="store_true", help="replace the --out file if it exists")


def _published(parser: argparse.ArgumentParser) -> None:
    for part in ("encoder", "decoder"):
        purpose = f"another published {part}: its name on the Hugging Face Hub, or its folder"
        parser.add_argument(f"--{part}", metavar="NAME", help=purpose)


def _server(parser: argparse.ArgumentParser, with_decoder: bool = False) -> None:
    purpose = "write with --decoder there, such as http://localhost:11434/v1. It gets the examples"
    parser.add_argument("--server", metavar="URL", help=f"{purpose}, and the key in PPVAE_API_KEY")
    if with_decoder:
        parser.add_argument("--decoder", metavar="NAME", help="the model's name on that server")


def _reading(parser: argparse.ArgumentParser) -> None:
    """The flags that say how to read a file. The command gets them as one `reading`."""
    for flag, metavar, purpose in (
        ("--text-column", "COLUMN", "its heading, its number, or a path such as data.text"),
        (
            "--label-column",
            "COLUMN",
            "the same, or several 0/1 columns with commas between, or none",
        ),
        ("--encoding", "NAME", "such as cp1250 (default: detected)"),
        ("--separator", "MARK", "between cells, or tab, space or none (default: detected)"),
        ("--sheet", "SHEET", "of a workbook: its name or its number (default: the fullest)"),
        ("--split", "NAME", "such as train (default: all)"),
        ("--label-separator", "MARK", "between the labels in a cell, or none (default: detected)"),
        ("--missing", "WORDS", "that mean no label, such as NA,unknown, or none"),
    ):
        parser.add_argument(
            flag, action=_Read, dest="reading", default=Reading(), metavar=metavar, help=purpose
        )


def _seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=_count, default=0, metavar="S", help="default: 0")


def _raw(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--raw", action="store_true", help="lower-case words, as they are scored")


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**31 - 1}")
    return int(text)
