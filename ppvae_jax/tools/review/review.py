"""A model folder's record of the rows that were written for reading, and of what was decided."""

import collections
import contextlib
import json
import os
import pathlib
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import filelock

from ppvae_jax.errors import DamagedError, UserError
from ppvae_jax.runtime import atomic, files
from ppvae_jax.storage.reviews import FILE, LOCK

Verdict = Literal["unread", "kept", "rejected"]
Line = dict[str, Any]


class StaleError(UserError):
    """A decision was made on what no longer is so."""


class Decision(NamedTuple):
    """What a reader can change of a row."""

    text: str
    label: str
    verdict: Verdict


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

    @property
    def decision(self) -> Decision:
        return Decision(self.text, self.label, self.verdict)


class Review:
    """A log. Each line is a row's new state, or says what plugins have learned from the rows.

    Any number of threads and processes may share it: each call first reads what the others wrote.
    """

    def __init__(self, folder: os.PathLike[str]):
        self._path, self._lock = pathlib.Path(folder, FILE), threading.Lock()
        self._forget()

    def rows(self) -> list[Row]:
        """Oldest first."""
        with self._current():
            return list(self._rows.values())

    def since(self, mark: str) -> tuple[list[Row], str, bool]:
        """The rows that changed after a `mark`, the next mark, and whether they replace all.

        They do if the log no longer begins as it did then.
        """
        with self._current():
            size = mark.partition("-")[0]
            known = self._read[: int(size)] if size.isdecimal() else b""
            whole = mark != _mark(known)
            lines = 0 if whole else known.count(b"\n")
            rows = [row for row in self._rows.values() if row.version > lines]
            return rows, _mark(self._read), whole

    def own(self, label: str, examples: Iterable[str]) -> list[str]:
        """Those of a plugin's examples that the user gave, and that did not join them as rows."""
        with self._current():
            joined = self._joined_by(label)
        return [text for text in examples if files.fingerprint(text) not in joined]

    def join(self, label: str, own: Iterable[str], kept: Iterable[str]) -> None:
        """Records, before a plugin learns, which of its examples will be there only as rows."""
        if self._path.exists():
            with self._writing() as lines:
                joined = self._joined_by(label) | set(map(files.fingerprint, kept))
                joined -= set(map(files.fingerprint, own))
                if joined != self._joined.get(label):
                    lines.append({"label": label, "joined": sorted(joined)})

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

    def change(self, changes: Mapping[int, tuple[Decision, Decision]]) -> None:
        """Takes rows from one state to another, by id: all or none. Twice is the same as once."""
        gone = StaleError("The row is no longer there.")
        if not self._path.exists():
            raise gone
        with self._writing() as lines:
            for id, (before, after) in changes.items():
                if not (row := self._rows.get(id)):
                    raise gone
                if row.decision not in (before, after):
                    raise StaleError(f"Another tab has changed a row, which is now “{row.text}”.")
                lines += [_line(row._replace(**after._asdict()))] * (row.decision != after)

    def rename(self, old: str, new: str) -> None:
        def renamed(line: Line) -> Line:
            if "written" in line and line["written"][1] == old:
                line["written"][1] = new
            return line | {"label": new} if line.get("label") == old else line

        self._rewrite(renamed)

    def erase_examples(self, texts: Collection[str]) -> None:
        self._rewrite(lambda line: line | {"nearest": ""} if line.get("nearest") in texts else line)

    def _rewrite(self, change: Callable[[Line], Line]) -> None:
        """Each line keeps its number."""
        if self._path.exists():
            with self._turn():
                lines = map(change, map(json.loads, self._read.splitlines()))
                atomic.write(self._path, _encoded(lines))

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        """Reads on. A line without its end is still being written, or its writer was killed."""
        with self._lock:
            content = self._path.read_bytes() if self._path.exists() else b""
            if not content.startswith(self._read):
                self._forget()
            for line in content[len(self._read) :].split(b"\n")[:-1]:
                try:
                    self._apply(json.loads(line), self._lines + 1)
                except (ValueError, TypeError, KeyError, RecursionError) as error:
                    where = f"Line {self._lines + 1:,} of {self._path}"
                    raise DamagedError(where, "Mend it, or replace it with {}.") from error
                self._read += line + b"\n"
                self._lines += 1
            yield

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        turn = filelock.FileLock(self._path.with_name(LOCK))
        with files.writing(self._path), turn, self._current():
            yield

    @contextlib.contextmanager
    def _writing(self) -> Iterator[list[Line]]:
        """Yields a list for the lines to append. They are on the disk when it ends."""
        with self._turn():
            yield (lines := list[Line]())
            with self._path.open("ab") as file:
                file.truncate(len(self._read))
                file.write(_encoded(lines))
                file.flush()
                os.fsync(file.fileno())

    def _forget(self) -> None:
        self._read, self._lines, self._learned = bytearray(), 0, 0
        self._rows: dict[int, Row] = {}
        self._decided: dict[str, int] = {}  # The line of each label's last decision.
        self._first_kept: dict[str, dict[str, int]] = collections.defaultdict(dict)
        self._joined: dict[str, set[str]] = {}  # Hashes of texts, by label.

    def _joined_by(self, label: str) -> set[str]:
        """Without a record of them, they are all that were kept before the last learning."""
        kept = (text for text, line in self._first_kept[label].items() if line <= self._learned)
        return self._joined[label] if label in self._joined else set(map(files.fingerprint, kept))

    def _apply(self, line: Line, version: int) -> None:
        if "learned" in line:
            self._learned = int(line["learned"])
        elif "joined" in line:
            self._joined[line["label"]] = set(map(str, line["joined"]))
        elif line:
            row = _checked(Row(**line, version=version))
            for each in (self._rows.get(row.id, row), row):
                if each.verdict != "unread":
                    self._decided[each.label] = version
            if row.verdict == "kept":
                self._first_kept[row.label].setdefault(row.text, version)
            self._rows[row.id] = row


def _mark(content: bytes | bytearray) -> str:
    return f"{len(content)}-{zlib.crc32(content)}"


def _line(row: Row) -> Line:
    return {key: value for key, value in row._asdict().items() if key != "version"}


def _encoded(lines: Iterable[Line]) -> bytes:
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def _checked(row: Row) -> Row:
    """A stranger may have written it."""
    text, label = row.written
    for each in (row.text, row.label, row.nearest, text, label):
        str.encode(each)  # It raises an error for another type, or for half a character.
    if not (row.verdict in get_args(Verdict) and 0 <= row.confidence <= 1 and type(row.id) is int):
        raise ValueError("It is no row.")
    return row._replace(written=(text, label))
