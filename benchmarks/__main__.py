"""python -m benchmarks --out FILE.json. It needs the `benchmarks` extra, and a quiet machine."""

import argparse
import os
import pathlib
import sys
import tempfile

import jax

from benchmarks import suite
from benchmarks.bench import Bench
from ppvae_jax.errors import UserError


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--out", type=pathlib.Path, required=True, metavar="FILE.json")
    parser.add_argument(
        "--only",
        nargs="+",
        action="extend",
        choices=suite.MEASUREMENTS,
        metavar="NAME",
        help=f"update these in FILE.json and keep the rest: {', '.join(suite.MEASUREMENTS)}",
    )
    parser.add_argument("--model", default="yelp", help="the model that generates (default: yelp)")
    parser.add_argument("--data-dir", metavar="DIR", help="Yelp, in place of made-up sentences")
    parser.add_argument("--quick", action="store_true", help="tiny sizes: only shows that it runs")
    arguments = parser.parse_args()

    # The twin and the child processes need room on the same GPU.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax.config.update("jax_enable_compilation_cache", False)  # It would hide the compile times.
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(pathlib.Path(folder), arguments.model, arguments.data_dir, arguments.quick)
        try:
            suite.run(bench, arguments.out, arguments.only)
        except UserError as error:
            print(error, file=sys.stderr)
            sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
