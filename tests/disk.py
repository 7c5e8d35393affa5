"""Ways to watch what is done to a folder, and to make its disk fail."""

import builtins
import contextlib
import errno
import io
import os
import pathlib
import resource
import shutil
import threading

import pytest

from ppvae_jax.runtime import files
from ppvae_jax.storage.store import Store

FIXTURES = pathlib.Path(__file__).parent / "fixtures/format-1"
FIXTURES_2 = FIXTURES.with_name("format-2")
NO_ROOM = "Cannot write .*(No space left|File too large)"


def model_copy(folder, kind="scratch"):
    return pathlib.Path(shutil.copytree(FIXTURES / kind, folder / "un modèle, n°1 & 50%"))


def parts(model):
    """A hash of each part of a model. Reading one verifies it."""
    store = Store.open(model)
    stored = store.read_backbone()
    found = {"backbone": files.fingerprint(stored.fingerprint, stored.phrases)}
    for kind in ("plugins", "judges"):
        found |= {name: files.fingerprint(store.read(kind, name)) for name in store.names(kind)}
    return found


@contextlib.contextmanager
def watched(folder, before):
    """Calls `before(path, writes)` ahead of each of Python's operations on a file in `folder`.

    TensorStore's own are not seen, but fall between those that are.
    """
    busy = threading.local()

    def watch(owner, name, writes=lambda *_, **__: True):
        operation = getattr(owner, name)

        def watching(path, *args, **kwargs):
            inside = kwargs.get("dir_fd") or str(path).startswith(str(folder))
            if inside and not getattr(busy, "now", False):
                busy.now = True
                try:
                    before(str(path), writes(*args, **kwargs))
                finally:
                    busy.now = False
            return operation(path, *args, **kwargs)

        patch.setattr(owner, name, watching)

    with pytest.MonkeyPatch.context() as patch:
        for owner in (builtins, io):
            watch(owner, "open", lambda mode="r", *_, **__: "r" not in mode)
        watch(os, "open", lambda flags, *_, **__: bool(flags & os.O_CREAT))
        for name in ("mkdir", "rename", "replace", "unlink", "remove", "rmdir"):
            watch(os, name)
        yield


def failing(folder, code, where=""):
    """Stands in for a full or read-only disk, which not even root could write to."""

    def fail(path, writes):
        if writes and where in path and not os.path.isdir(path):
            raise OSError(code, os.strerror(code), path)

    return watched(folder, fail)


@contextlib.contextmanager
def files_below(size):
    """Stands in for a disk that fills within a file. The kernel refuses TensorStore too."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


FULL_DISKS = [
    pytest.param(lambda folder: failing(folder, errno.ENOSPC), id="from the start"),
    pytest.param(lambda folder: failing(folder, errno.ENOSPC, "_METADATA"), id="in Orbax"),
    pytest.param(lambda folder: files_below(100), id="within a file"),
]


def largest(paths):
    return max(paths, key=lambda path: path.stat().st_size)


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


HARMS = [truncate, flip, os.remove]
