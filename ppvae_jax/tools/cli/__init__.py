"""The `ppvae` command. JAX is imported only after the arguments are read, so --help is quick."""

from collections.abc import Sequence

from ppvae_jax.runtime import garbage, signals


def main(argv: Sequence[str] | None = None) -> None:
    garbage.collect_rarely()
    with signals.exiting():  # First, so that Ctrl-C during an import gives no traceback.
        from ppvae_jax.tools.cli.parser import parser

        arguments = vars(parser().parse_args(argv))
        from ppvae_jax.runtime.command import command
        from ppvae_jax.tools.cli import commands

        with command():
            getattr(commands, arguments.pop("command"))(**arguments)
