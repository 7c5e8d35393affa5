"""The commands' arguments. Each is passed by its name to the function in `commands`."""

import argparse
import pathlib
from typing import Any, NoReturn

from ppvae_jax.tables.table import Reading


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**31 - 1}")
    return int(text)


_MODEL = "a model folder, or a shipped model: english, news, or yelp (non-commercial)"
_FILE = "text, CSV, JSON, .xlsx, Parquet or Rasa's YAML, or - for standard input"
_OUT = ".csv, .tsv, .xlsx, .jsonl, .parquet or .txt, or - for standard output"
_CONDITION = "repeat it for texts that meet several"
_PUBLISHED = "another published one, by its name on the Hugging Face Hub or its folder"
_SERVER = (
    "write with --decoder there, such as http://localhost:11434/v1. It gets the examples, and the "
    "key in PPVAE_API_KEY"
)
_NAMES: dict[str, Any] = dict(action="append", default=[], metavar="NAME")
_SHARED: dict[str, dict[str, Any]] = {
    "model": dict(metavar="MODEL", help=_MODEL),
    "file": dict(metavar="FILE", help=_FILE),
    "--not": dict(_NAMES, dest="exclude", help="one to avoid"),
    "--out": dict(type=pathlib.Path, default="-", metavar="FILE", help=f"{_OUT}, the default"),
    "--force": dict(action="store_true", help="replace the --out file if it exists"),
    "--encoder": dict(metavar="NAME", help=_PUBLISHED),
    "--decoder": dict(metavar="NAME", help=_PUBLISHED),
    "--server": dict(metavar="URL", help=_SERVER),
    "--seed": dict(type=_count, default=0, metavar="S", help="default: 0"),
    "--raw": dict(action="store_true", help="lower-case words, as they are scored"),
    "--json": dict(dest="as_json", action="store_true", help="for programs"),
}
_READING = (
    ("--text-column", "COLUMN", "its heading, its number, or a path such as data.text"),
    ("--label-column", "COLUMN", "the same, or several 0/1 columns with commas between, or none"),
    ("--encoding", "NAME", "such as cp1250 (default: detected)"),
    ("--separator", "MARK", "between cells, or tab, space or none (default: detected)"),
    ("--sheet", "SHEET", "of a workbook: its name or its number (default: the fullest)"),
    ("--split", "NAME", "such as train (default: all)"),
    ("--label-separator", "MARK", "between the labels in a cell, or none (default: detected)"),
    ("--missing", "WORDS", "that mean no label, such as NA,unknown, or none"),
)


class _Parser(argparse.ArgumentParser):
    add = argparse.ArgumentParser.add_argument

    def share(self, *names: str, reading: bool = False) -> None:
        """Adds `_SHARED` arguments, and those on how to read a file, which make one `reading`."""
        for name in names:
            self.add(name, **_SHARED[name])
        for flag, kind, what in _READING if reading else ():
            self.add(flag, action=_Read, dest="reading", default=Reading(), metavar=kind, help=what)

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

    def command(name: str, purpose: str, *shared: str) -> _Parser:
        sub = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        sub.share(*shared)
        return sub

    sub = command("augment", "write new rows for each label of a small table", "file")
    one_of = sub.add_mutually_exclusive_group(required=True).add_argument
    one_of("--per-label", type=_count, metavar="N", help="new rows for each label")
    one_of("--up-to", type=_count, metavar="N", help="fill each label to so many rows in all")
    sub.add("--out", required=True, type=pathlib.Path, metavar="FILE", help=_OUT)
    sub.add("--with-inputs", action="store_true", help="write the given rows too, with all columns")
    sub.add("--keep", metavar="MODEL", help="save the model there, with a condition for each label")
    sub.add("--unlabelled", action="append", default=[], metavar="FILE", help="more such text")
    sub.add("--minutes", type=float, metavar="M", help="stop by then, with the rows that there are")
    sub.add("--force", action="store_true", help="replace the --out file, and --keep's conditions")
    sub.add("--descriptions", metavar="FILE", help="a table of labels, and of what each means")
    purpose = "prompt a published model, adapt one, or train from nothing (default: by the texts)"
    sub.add("--backbone", choices=("english", "lm", "scratch"), help=purpose)
    sub.add("--from", dest="source", metavar="MODEL", help=f"take the backbone of {_MODEL}")
    sub.share("--encoder", "--decoder", "--server", "--seed", reading=True)

    sub = command("pretrain", "train a backbone on your own texts")
    sub.add("files", nargs="+", metavar="FILE", help=_FILE)
    sub.add("--out", required=True, metavar="MODEL", help="a new folder")
    sub.add("--minutes", type=float, default=15.0, metavar="M", help="at most (default: 15)")
    sub.add("--steps", type=_count, metavar="N", help="so many steps, however long they take")
    sub.add("--drop-long", action="store_true", help="drop long texts instead of splitting them")
    sub.add("--force", action="store_true", help="replace MODEL, with its conditions, if it exists")
    purpose = "adapt a published English model, or train from nothing (default: by the texts)"
    sub.add("--backbone", choices=("lm", "scratch"), help=purpose)
    sub.share("--encoder", "--decoder", "--seed", reading=True)

    sub = command("plug", "teach a model conditions from examples")
    sub.add("model", metavar="MODEL", help="a model folder, or with --from a new one")
    sub.add("files", nargs="*", metavar="FILE", help="a condition for each label, or for the file")
    sub.add("--from", dest="source", metavar="MODEL", help=f"start from {_MODEL}")
    sub.add("--name", help="make all the texts one condition of this name")
    sub.add("--describe", metavar="TEXT", help="on english, what it means. It then needs no FILE")
    sub.add("--alone", action="store_true", help="the new conditions do not exclude each other")
    sub.add("--negative", **_NAMES, help="a condition they exclude")
    sub.add("--force", action="store_true", help="replace conditions of the same names")
    sub.share("--encoder", "--decoder", "--server", "--seed", reading=True)

    sub = command("unplug", "remove conditions from a model")
    sub.add("model", metavar="MODEL", help="a model folder")
    sub.add("names", nargs="+", metavar="NAME")

    sub = command("copy", "copy conditions into another model folder, or a new one", "model")
    sub.add("to", metavar="FOLDER", help="a new folder, or a model with the same backbone")
    sub.add("names", nargs="*", metavar="NAME", help="the conditions (default: all)")
    sub.add("--force", action="store_true", help="replace conditions of the same names")

    sub = command("generate", "write texts that meet a condition", "model")
    one_of = sub.add_mutually_exclusive_group().add_argument
    one_of("-c", "--condition", **_NAMES, help=_CONDITION)
    one_of("--each", action="store_true", help="N texts for each condition, with its name")
    sub.add("-n", type=_count, default=10, help="how many (default: 10)")
    sub.add("--unique", action="store_true", help="no text twice for a condition")
    sub.add("--novel", action="store_true", help="no text that the model was trained on")
    sub.add("--variety", type=float, default=1.0, metavar="V", help="0 to 2 (default: 1)")
    sub.add("--temperature", type=float, metavar="T", help="draw each token; 0 takes the likeliest")
    sub.add("--top-p", type=float, default=1.0, metavar="P", help="draw among the likeliest only")
    sub.add("--beams", type=_count, default=1, metavar="K", help="use beam search")
    sub.add("--begin", default="", metavar="TEXT", help="every text's first words")
    sub.add("--with", dest="with_", action="append", metavar="WORDS", help="that every text has")
    sub.add("--without", action="append", metavar="WORDS", help="that no text has")
    sub.add("--decoder", metavar="NAME", help="the model's name on the --server")
    sub.share("--server", "--not", "--out", "--force", "--seed", "--raw")

    sub = command("edit", "rewrite each line of a file to meet a condition", "model")
    sub.add("file", metavar="FILE", help="a text a line, or - for standard input")
    sub.add("-c", "--condition", **_NAMES, help=_CONDITION)
    purpose = "0 to 4: more is surer (default: 1)"
    sub.add("--strength", type=float, default=1.0, metavar="S", help=purpose)
    sub.share("--not", "--out", "--force", "--seed", "--raw", reading=True)

    purpose = "give each text its likeliest condition, and a confidence"
    sub = command("score", purpose, "model", "file")
    sub.add("-c", "--condition", **_NAMES, help="repeat it for those to choose from (default: all)")
    sub.share("--out", "--force", reading=True)

    sub = command("evaluate", "measure a generated table beside real rows")
    sub.add("file", metavar="FILE", help=f"the generated rows: {_FILE}")
    sub.add("--real", required=True, metavar="FILE", help="real rows with the same labels")
    sub.add("--test", metavar="FILE", help="other real rows, on which to see if the new ones help")
    sub.add("--encoder", metavar="NAME", help="for --test, another published encoder")
    sub.share("--json", reading=True)

    sub = command("serve", "read, keep and reject rows in the browser, and answer programs")
    purpose = f"{_MODEL} (default: english)"
    sub.add("model", nargs="?", default="english", metavar="MODEL", help=purpose)
    sub.add("--port", type=_count, metavar="P", help="default: 8642, or if that is taken any other")
    sub.add("--decoder", metavar="NAME", help="the model's name on the --server")
    sub.share("--server")

    sub = command("inspect", "show how a file is read, or what a model holds")
    sub.add("path", metavar="FILE|MODEL")
    sub.share("--json", reading=True)

    sub = command("reconstruct", "encode texts, and decode them again", "model", "--raw")
    sub.add("texts", nargs="+", metavar="TEXT")

    sub = command("interpolate", "decode the latents between two texts", "model", "--raw")
    sub.add("texts", nargs=2, metavar="TEXT")
    sub.add("-n", type=_count, default=7, help="points, with both ends (default: 7)")
    return top
