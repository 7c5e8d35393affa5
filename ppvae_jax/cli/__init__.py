"""The `ppvae` command. JAX is imported only after the arguments are read, so --help is quick."""

import io
import sys
from collections.abc import Sequence

from ppvae_jax.cli.parser import parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = vars(parser().parse_args(argv))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # A locale's may lack the texts' characters.

    from ppvae_jax.cli import commands
    from ppvae_jax.runtime.command import command

    with command():
        getattr(commands, arguments.pop("command"))(**arguments)
