"""Downloads that are checked, and that appear only once they are whole."""

import hashlib
import pathlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

import filelock
import requests

from ppvae_jax.errors import UserError
from ppvae_jax.runtime import atomic, console
from ppvae_jax.runtime.files import writing

TIMEOUT_SECONDS = 30.0  # To connect, and between two pieces of a file.

Check = Callable[[bytes], bool]


class Remote(NamedTuple):
    """A file's address, and a test of whether some content is that file."""

    url: str
    check: Check


def sha256(expected: str) -> Check:
    """Accepts the content that has this SHA-256."""
    return lambda content: hashlib.sha256(content).hexdigest() == expected


def git_blob(expected: str) -> Check:
    """Accepts the content for which `git hash-object` prints this id."""
    return lambda content: (
        hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest() == expected
    )


def fetch(files: Mapping[str, Remote], cache_dir: pathlib.Path, folder: str) -> pathlib.Path:
    """A `folder` in the cache, having downloaded whichever of the named `files` it lacked."""
    target = cache_dir.expanduser() / "downloads" / folder
    with writing(target), filelock.FileLock(target / ".lock"):  # Which makes the folder.
        for name, remote in files.items():
            path = target / name
            if path.is_file() and remote.check(path.read_bytes()):
                continue
            console.note(f"Downloading {remote.url}")
            advice = (
                f"Put {', '.join(files)} in DIR/{folder}/ and pass --config.data.dir=DIR "
                "(docs/data.md has the addresses)."
            )
            atomic.write(path, _get(remote, advice))
    return target


def _get(remote: Remote, advice: str) -> bytes:
    try:
        response = requests.get(remote.url, timeout=TIMEOUT_SECONDS)
    except requests.exceptions.ChunkedEncodingError:
        cause = "the transfer broke off"
    except requests.exceptions.SSLError:
        cause = "no secure connection could be made"
    except requests.RequestException:
        cause = "the server is out of reach or stopped answering"
    else:
        if not response.ok:
            cause = f"the server answered {response.status_code}"
        elif not remote.check(response.content):
            cause = "what arrived is not the expected file"
        else:
            return response.content
    raise UserError(f"Could not download {remote.url}: {cause}.\n{advice}")
