"""What every command does around its work: a compilation cache, and tidy ways to end."""

import contextlib
import io
import logging
import os
import pathlib
import sys
import warnings
from collections.abc import Iterator

import jax

from ppvae_jax.errors import DivergedError, Interrupted, UserError
from ppvae_jax.runtime import signals


@contextlib.contextmanager
def command() -> Iterator[None]:
    """Exits 2 on a user's mistake, 1 on a diverged run, 128 + N on signal N. No traceback."""
    _prepare_streams()
    _cache_compilations()
    _hush_libraries()
    try:
        with signals.exiting():
            yield
            sys.stdout.flush()
    except BrokenPipeError:  # As in `| head`.
        _settle_stdout()
    except OSError as error:  # Such as a full disk.
        _settle_stdout()
        print(f"Stopped: {error}. Fix that, and run the same command.", file=sys.stderr)
        sys.exit(UserError.exit_code)
    except (UserError, DivergedError, Interrupted) as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)


def _settle_stdout() -> None:
    """Drops what cannot be written, or Python would complain again when it closes stdout."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _prepare_streams() -> None:
    """What goes to a closed stream is dropped."""
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # A locale's may lack the texts' characters.


def _hush_libraries() -> None:
    """A failed write reaches us as an error. Each of Orbax's threads would print it as well."""
    logging.getLogger("absl").addFilter(lambda record: "orbax" not in record.pathname)
    warnings.filterwarnings("ignore", "coroutine 'Orbax.* was never awaited")
    sys.unraisablehook = lambda fault: (
        str(fault.exc_value) == "Event loop is closed" or sys.__unraisablehook__(fault)
    )
    # Half an entry, as a kill or a full disk leaves it, costs only its compilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _cache_compilations() -> None:
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):  # With a read-only home, just compile each time.
            folder = pathlib.Path("~/.cache/ppvae_jax/compiled").expanduser()
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
