"""One slice: the checks that are still open, in turn, until the time is up."""

import contextlib
import os
import pathlib
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

import filelock

from benchmarks.device import worker
from benchmarks.device.record import Record
from ppvae_jax.errors import UserError

_GRACE_SHARE = 1 / 16  # Of a slice, for the check that it ends in to save: 30 s of 8 minutes.
_MACHINE = worker.Call(f"{__package__}.machine:describe")


def run(
    checks: Mapping[str, worker.Call], out: pathlib.Path, seconds: float, only: Sequence[str] = ()
) -> Record:
    """Runs those of `checks` that have not passed in `out`, or else `only` these, passed or not."""
    if unknown := [name for name in only if name not in checks]:
        raise UserError(f"There is no check {unknown[0]}. Choose from: {', '.join(checks)}.")
    grace = seconds * _GRACE_SHARE
    deadline, work, log = time.monotonic() + seconds - grace, out / "work", out / "log.txt"

    def call(name: str, function: worker.Call) -> worker.Outcome:
        with log.open("a") as file:
            print(f"== {name}", file=file)
        return worker.run(function, work.absolute(), log, deadline - time.monotonic(), grace)

    with _locked(work):
        machine, _ = call("machine", _MACHINE)
        if not machine or "error" in machine:
            cause = machine["error"] if machine else "The slice ended first."
            raise UserError(f"JAX did not start. {cause}\nSee {log}.")
        record = Record.open(out, machine["platform"], machine["environment"])
        if record.platform == "cpu":  # At its sizes, compiling takes far longer than running.
            os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
        names = only or [name for name in checks if not record.is_done(name)]
        record.unfinished = dict.fromkeys(names, 0.0) | record.unfinished
        record.save(out)
        for name in names:
            print(f"Checking {name} on the {record.platform}.", file=sys.stderr)
            start = time.monotonic()
            result, stopped = call(name, checks[name])
            record.add(name, result, time.monotonic() - start)
            record.save(out)
            if stopped:
                break
    return record


@contextlib.contextmanager
def _locked(folder: pathlib.Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another call is using {folder.parent}. Wait for it.") from None
    with held:
        yield
