"""The `ppvae` command. JAX is imported only after the arguments are read, so --help is quick."""

import argparse
import contextlib
import os
import pathlib
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn, TextIO

from ppvae_jax.errors import UserError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def main(argv: Sequence[str] | None = None) -> None:
    parser = _Parser(prog="ppvae", description="Controllable text generation with PPVAE.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    generate = commands.add_parser("generate", help="write sentences that meet a condition")
    generate.add_argument("model", metavar="MODEL", help="a model folder, yelp or news")
    generate.add_argument("-c", "--condition", action="append", default=[], metavar="NAME")
    generate.add_argument("-n", type=_count, default=10, help="how many (default: 10)")
    generate.add_argument("--seed", type=_count, default=0, help="the same seed, the same lines")
    generate.add_argument("--raw", action="store_true", help="lower-case words, as they are scored")
    generate.add_argument("--out", type=pathlib.Path, metavar="FILE", help="instead of stdout")
    generate.add_argument("--force", action="store_true", help="replace FILE if it exists")
    generate.set_defaults(action=_generate)
    arguments = parser.parse_args(argv)

    from ppvae_jax.runtime.command import command

    with command():
        arguments.action(arguments)


def _generate(arguments: argparse.Namespace) -> None:
    from ppvae_jax import generation, model
    from ppvae_jax.data.words import natural
    from ppvae_jax.runtime.mesh import make_mesh
    from ppvae_jax.store import Store

    mesh, store = make_mesh(), Store.open(arguments.model)
    if len(arguments.condition) != 1:
        raise UserError(f"Name one condition with -c: {', '.join(store.names('plugins'))}.")
    plugin = model.load_plugin(store, arguments.condition[0])
    backbone = model.load_backbone(store, mesh)
    with _output(arguments.out, arguments.force) as out:
        for sentence in generation.generate(backbone, plugin, arguments.n, arguments.seed):
            print(sentence if arguments.raw else natural(sentence), file=out)


@contextlib.contextmanager
def _output(path: pathlib.Path | None, force: bool) -> Iterator[TextIO]:
    """Standard output, or a file that appears only once it is whole."""
    if path is None:
        yield sys.stdout
        return
    if path.exists() and not (force and path.is_file()):
        raise UserError(f"{path} exists. Name another file, or pass --force to replace a file.")
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        with draft.open("w", encoding="utf-8") as file:
            yield file
        draft.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**31):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**31 - 1}")
    return int(text)
