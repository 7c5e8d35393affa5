"""SIGTERM and Ctrl-C. A command ends at once, unless a training loop has a checkpoint to save."""

import contextlib
import os
import pathlib
import signal
import threading
from collections.abc import Iterator

from ppvae_jax.errors import Interrupted

DRAFTS: set[pathlib.Path] = set()  # Files that are being written, and go if the process ends so.
ASKED: list[int] = []  # A signal put here stops a loop that saves nothing, and not the process.
UNSAVED = threading.Event()  # A loop sets it, within `deferred`, once it has steps to lose.
_NUMBERS = signal.SIGTERM, signal.SIGINT


@contextlib.contextmanager
def exiting() -> Iterator[None]:
    """Within it, a signal N ends the process with 128 + N.

    A thread does that. Python runs a handler only once XLA has returned, and an exception from one
    can be swallowed by a library, or crash it. All that we write is safe against a kill.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:  # No file may stand for a closed stream.
        pass
    os.close(spare)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    threading.Thread(target=_watch, args=(reading,), daemon=True).start()
    before = signal.set_wakeup_fd(writing)
    try:
        with _noted([]):
            yield
    finally:
        signal.set_wakeup_fd(before)
        os.close(writing)


@contextlib.contextmanager
def deferred(wanted: bool) -> Iterator[list[int]]:
    """Yields the signals that have come, for the caller to act on.

    A command still exits at once until `UNSAVED` is set, and on a second Ctrl-C.
    """
    if not wanted:
        yield ASKED
        return
    try:
        with _noted(received := list[int]()):
            yield received
    finally:
        UNSAVED.clear()


@contextlib.contextmanager
def _noted(received: list[int]) -> Iterator[None]:
    """Off the main thread, Python cannot handle signals."""
    numbers = _NUMBERS if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda n, _: received.append(n)) for number in numbers}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous or signal.SIG_DFL)


def _watch(pipe: int) -> None:
    with open(pipe, "rb", buffering=0) as arrivals:
        impatient = False
        while arrived := arrivals.read(1):
            if (number := arrived[0]) in _NUMBERS and (impatient or not UNSAVED.is_set()):
                _exit(Interrupted(number))
            impatient = number == signal.SIGINT


def _exit(stop: Interrupted) -> None:
    with contextlib.suppress(OSError):
        for draft in list(DRAFTS):
            draft.unlink(missing_ok=True)
        show_cursor = "\x1b[?25h\n" if os.isatty(2) else ""  # A progress bar hides it.
        os.write(2, f"{show_cursor}{stop}\n".encode())
    os._exit(stop.exit_code)
