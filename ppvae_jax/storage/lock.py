"""One run at a time in a workdir. A dead run's lock never blocks the next."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator

import filelock
from etils import epath

from ppvae_jax.errors import UserError
from ppvae_jax.runtime import atomic, cluster, files


@contextlib.contextmanager
def locked(folder: epath.Path, wait: bool = False) -> Iterator[None]:
    """Makes `folder` and holds it for all the hosts of this job. On a disk it can `wait`."""
    with contextlib.ExitStack() as stack:

        def acquire() -> None:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                if files.is_bucket(folder):
                    stack.enter_context(lease(folder))
                else:  # The operating system drops this lock when its process dies.
                    stack.enter_context(filelock.FileLock(folder / ".lock", blocking=wait))
            except filelock.Timeout:
                raise UserError(
                    f"Another run is using {folder}. Wait for it, or name another folder."
                ) from None
            except UserError:
                raise
            except Exception as error:  # A bucket's client raises many kinds.
                raise UserError(
                    f"Cannot write to {folder}: {error}. Name another folder."
                ) from None

        cluster.on_leader(acquire)
        yield


@contextlib.contextmanager
def lease(folder: epath.Path, beat_seconds: float = 5.0) -> Iterator[None]:
    """A bucket has no locks. The holder keeps rewriting a file; one that stands still is dead."""
    path = folder / ".lease"

    def read() -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return path.read_text()
        return None

    def beat() -> str:
        atomic.write(path, token := uuid.uuid4().hex)
        return token

    if (seen := read()) is not None:
        time.sleep(3 * beat_seconds)
        if read() not in (seen, None):
            raise filelock.Timeout(str(path))
    mine = beat()
    time.sleep(beat_seconds)  # Of two runs that start together, the last to write goes on.
    if read() != mine:
        raise filelock.Timeout(str(path))

    def keep_alive() -> None:
        while not done.wait(beat_seconds):
            with contextlib.suppress(Exception):  # One failed request must not end the lease.
                beat()

    done = threading.Event()
    heart = threading.Thread(target=keep_alive, daemon=True)
    heart.start()
    try:
        yield
    finally:
        done.set()
        heart.join()
        path.unlink(missing_ok=True)
