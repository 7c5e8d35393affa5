"""The `ppvae` command. JAX is imported only after the arguments are read, so --help is quick."""

import shlex
import sys
from collections.abc import Sequence

from ppvae_jax.errors import NoServerError, UserError
from ppvae_jax.runtime import garbage, signals


def main(argv: Sequence[str] | None = None) -> None:
    garbage.collect_rarely()
    with signals.exiting():  # First, so that Ctrl-C during an import gives no traceback.
        from ppvae_jax.tools.cli.parser import parser

        arguments = vars(parser().parse_args(argv))
        from ppvae_jax.runtime.command import command
        from ppvae_jax.tools.cli import commands

        with command():
            try:
                getattr(commands, arguments.pop("command"))(**arguments)
            except NoServerError as error:
                typed = shlex.join(["ppvae", *(sys.argv[1:] if argv is None else argv)])
                server = "--server http://localhost:11434/v1 --decoder NAME"
                raise UserError(f"{error} Run: {typed} {server}") from error
