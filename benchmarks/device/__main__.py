"""Runs the checks that OUT has not passed yet, for one slice of time."""

import argparse
import pathlib
import signal
import sys

from benchmarks.device import checks, slices
from ppvae_jax.errors import UserError

_MOST_MINUTES = 8.0
_FAILED, _UNFINISHED = 1, 3


def main() -> None:
    parser = argparse.ArgumentParser("launch/check_device.sh", allow_abbrev=False)
    parser.add_argument("out", type=pathlib.Path, metavar="OUT")
    parser.add_argument("--data-dir", type=pathlib.Path, metavar="DIR")
    parser.add_argument("--minutes", type=float, default=_MOST_MINUTES, metavar="M")
    parser.add_argument("--only", nargs="+", action="extend", default=[], metavar="NAME")
    arguments = parser.parse_args()
    if not 0 < arguments.minutes <= _MOST_MINUTES:
        parser.error(f"--minutes must be above 0 and at most {_MOST_MINUTES:g}.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Both end the slice early.
    try:
        table = checks.table(arguments.data_dir)
        record = slices.run(table, arguments.out, 60 * arguments.minutes, arguments.only)
    except (UserError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(UserError.exit_code)
    except KeyboardInterrupt:  # Between two checks, or twice.
        sys.exit(_UNFINISHED)
    print(record.summary(), end="")
    sys.exit(_FAILED if record.failed else _UNFINISHED if record.unfinished else 0)


if __name__ == "__main__":
    main()
