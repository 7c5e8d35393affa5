"""A model folder's record of the rows that were written for reading, and of what was decided."""

import collections
import contextlib
import json
import os
import pathlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, get_args

import filelock

from ppvae_jax.errors import DamagedError, UserError
from ppvae_jax.runtime import files

FILE = "review.jsonl"
Verdict = Literal["unread", "kept", "rejected"]


class Row(NamedTuple):
    """A generated text, as it stands now."""

    text: str
    label: str
    confidence: float
    nearest: str  # The label's example that is most like it.
    written: tuple[str, str]  # The text and the label that those two are of, before any edit.
    verdict: Verdict = "unread"
    id: int = 0  # The line on which it first stood,
    version: int = 0  # and the one on which it last did.


class Review:
    """A log that only grows. Each line is a row's new state, or says how far plugins have learned.

    Any number of threads and processes may share it: each call first reads what the others added.
    """

    def __init__(self, folder: os.PathLike[str]):
        self._path, self._lock = pathlib.Path(folder, FILE), threading.Lock()
        self._rows: dict[int, Row] = {}
        self._bytes = self._lines = self._learned = 0
        self._decided: dict[str, int] = {}  # The line of each label's last decision.
        self._once_kept: dict[str, set[str]] = collections.defaultdict(set)

    def rows(self, since: int = 0) -> list[Row]:
        """Those whose version is above `since`, oldest first."""
        with self._current():
            return [row for row in self._rows.values() if row.version > since]

    def once_kept(self, label: str) -> set[str]:
        """Every text that has been kept under a label, even if that was undone."""
        with self._current():
            return set(self._once_kept[label])

    def unlearned(self) -> tuple[list[str], int]:
        """The labels with decisions that are news to their plugins, and the latest version."""
        with self._current():
            return [k for k, line in self._decided.items() if line > self._learned], self._lines

    def learned(self, version: int) -> None:
        with self._writing() as lines:
            lines.append({"learned": version})

    def add(self, rows: Sequence[Row]) -> None:
        with self._writing() as lines:
            lines += [_line(row._replace(id=i)) for i, row in enumerate(rows, self._lines + 1)]

    def change(self, id: int, **fields: Any) -> Row:
        """It is on the disk when this returns."""
        if not self._path.exists():
            raise UserError(f"There is no row {id}.")
        with self._writing() as lines:
            if id not in self._rows:
                raise UserError(f"There is no row {id}.")
            lines.append(_line(self._rows[id]._replace(**fields)))
        with self._current():
            return self._rows[id]

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        """Reads on. A line without its end is still being written, or its writer was killed."""
        with self._lock:
            with contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
                file.seek(self._bytes)
                for line in file.read().split(b"\n")[:-1]:
                    try:
                        self._apply(json.loads(line), self._lines + 1)
                    except (ValueError, TypeError, RecursionError) as error:
                        where = f"Line {self._lines + 1:,} of {self._path}"
                        raise DamagedError(where, "Mend it, or replace it with {}.") from error
                    self._bytes, self._lines = self._bytes + len(line) + 1, self._lines + 1
            yield

    @contextlib.contextmanager
    def _writing(self) -> Iterator[list[dict[str, Any]]]:
        """Yields a list for the lines to append."""
        turn = filelock.FileLock(self._path.with_name(".review.lock"))
        with files.writing(self._path), turn, self._current():
            yield (lines := list[dict[str, Any]]())
            with self._path.open("ab") as file:
                file.truncate(self._bytes)
                file.write("".join(json.dumps(line) + "\n" for line in lines).encode())
                file.flush()
                os.fsync(file.fileno())

    def _apply(self, line: dict[str, Any], version: int) -> None:
        if "learned" in line:
            self._learned = int(line["learned"])
        elif "removed" in line:  # `reviews.forget` has blanked its lines, which we may have read.
            self._rows = {i: row for i, row in self._rows.items() if row.label != line["removed"]}
            self._once_kept.pop(line["removed"], None)
            self._decided.pop(line["removed"], None)
        elif line:
            row = _checked(Row(**line, version=version))
            for each in (self._rows.get(row.id, row), row):
                if each.verdict != "unread":
                    self._decided[each.label] = version
            if row.verdict == "kept":
                self._once_kept[row.label].add(row.text)
            self._rows[row.id] = row


def _line(row: Row) -> dict[str, Any]:
    return {key: value for key, value in row._asdict().items() if key != "version"}


def _checked(row: Row) -> Row:
    """A stranger may have written it."""
    text, label = row.written
    for each in (row.text, row.label, row.nearest, text, label):
        str.encode(each)  # It raises an error for another type, or for half a character.
    if not (row.verdict in get_args(Verdict) and 0 <= row.confidence <= 1 and type(row.id) is int):
        raise ValueError("It is no row.")
    return row._replace(written=(text, label))
