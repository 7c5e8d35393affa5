"""What every command does around its work: a compilation cache, and tidy ways to end."""

import contextlib
import os
import pathlib
import sys
from collections.abc import Iterator

import jax

from ppvae_jax.errors import DivergedError, Interrupted, UserError
from ppvae_jax.runtime import signals


@contextlib.contextmanager
def command() -> Iterator[None]:
    """Exits 2 on a user's mistake, 1 on a diverged run, 128 + N on signal N. No traceback."""
    _cache_compilations()
    try:
        with signals.handled_by(_interrupt):
            yield
            sys.stdout.flush()
    except BrokenPipeError:  # As in `| head`. Python would complain again when it closes stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, DivergedError, Interrupted) as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)


def _interrupt(signal_number: int) -> None:
    """Outside the training loop, which has a handler of its own, there is nothing to save."""
    if jax.distributed.is_initialized():
        os._exit(128 + signal_number)  # A tidy exit would wait for hosts that may be working.
    raise Interrupted(signal_number)


def _cache_compilations() -> None:
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):  # With a read-only home, just compile each time.
            folder = pathlib.Path("~/.cache/ppvae_jax/compiled").expanduser()
            folder.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
