"""Calls one function in a process of its own: this module, run as a program.

A check then has the device and its peak memory to itself, and can crash or be killed alone. The
caller must not start JAX, since only one process at a time can hold a TPU.
"""

import contextlib
import json
import os
import pathlib
import pkgutil
import signal
import subprocess
import sys
import tempfile
import threading
from typing import Any, NamedTuple

_ROOT = pathlib.Path(__file__).parents[2]


class Call(NamedTuple):
    function: str  # As MODULE:NAME, so that only the worker imports it.
    arguments: tuple[str | int, ...] = ()


class Outcome(NamedTuple):
    result: dict[str, Any] | None  # None if it was stopped before it had one.
    stopped: bool


def run(
    call: Call, folder: pathlib.Path, log: pathlib.Path, seconds: float, grace: float
) -> Outcome:
    """Appends what the function prints to `log`. If it raises or crashes, its result says so.

    After `seconds`, or on Ctrl-C, it gets SIGTERM, and `grace` seconds to end.
    """
    with tempfile.TemporaryDirectory() as temporary, log.open("a") as output:
        result, stopped = pathlib.Path(temporary) / "result.json", False
        order = json.dumps([*call, str(folder), str(result)])
        with subprocess.Popen(
            [sys.executable, "-um", __name__, order],
            env=_environment(folder),
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,  # A group of its own, so that its children can end with it.
        ) as process:
            try:
                process.wait(seconds)
            except (subprocess.TimeoutExpired, KeyboardInterrupt):
                stopped = True
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(grace)
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):  # None is left.
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode == 0:
            return Outcome(json.loads(result.read_text()), stopped)
    if stopped:
        return Outcome(None, stopped)
    last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
    return Outcome({"passed": False, "error": f"Exit {process.returncode}: {last_line}"}, stopped)


def _environment(folder: pathlib.Path) -> dict[str, str]:
    path = os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")]))
    environment = {
        **os.environ,
        "PYTHONPATH": path,
        "JAX_TRACEBACK_FILTERING": "off",  # Or the last line would be a note, and not the error.
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),  # Checks and slices share programs.
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    if (platforms := os.environ.get("JAX_PLATFORMS")) and "cpu" not in platforms:
        environment["JAX_PLATFORMS"] = f"{platforms},cpu"  # The CPU is the reference.
    return environment


def _end_with_caller() -> None:
    """The caller's end of stdin closes when it dies. An orphan would go on holding the device."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_end_with_caller, daemon=True).start()
    function, arguments, folder, result = json.loads(sys.argv[1])
    value = pkgutil.resolve_name(function)(pathlib.Path(folder), *arguments)
    pathlib.Path(result).write_text(json.dumps(value))
