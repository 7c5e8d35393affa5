"""New rows on disk as they come, so that a kill loses none."""

import contextlib
import json
from collections.abc import Sequence

from etils import epath

from ppvae_jax.generation.rows import NewRow
from ppvae_jax.runtime import atomic, files


class Journal:
    """A JSON Lines file, which is read up to its first broken line. With no path, it keeps none."""

    def __init__(self, path: epath.Path | None):
        self._path = path
        self.rows: list[NewRow] = []  # Those that it had when it was opened.
        if path:
            with contextlib.suppress(FileNotFoundError, ValueError, TypeError, AttributeError):
                for line in path.read_bytes().splitlines():
                    self.rows.append(NewRow(*json.loads(line).values()))
            atomic.write(path, _lines(self.rows))
            files.make_private(path)

    def add(self, rows: Sequence[NewRow]) -> None:
        if self._path:
            with files.writing(self._path), self._path.open("ab") as file:
                file.write(_lines(rows))


def _lines(rows: Sequence[NewRow]) -> bytes:
    return "".join(json.dumps(row._asdict(), ensure_ascii=False) + "\n" for row in rows).encode()
