"""Python's garbage collector, set for a process that imports and traces much."""

import atexit
import gc


def collect_rarely() -> None:
    """JAX's modules and traces are millions of objects that live on, so scanning them frees little.

    It sets the whole process, so it is for commands and not for the library.
    """
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)  # Or Python scans them all again as it ends.
