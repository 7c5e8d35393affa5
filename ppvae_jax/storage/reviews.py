"""A model folder's log of the rows that `ppvae serve` wrote, and of what was decided of them."""

import collections
import contextlib
import json
import os
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, get_args

import filelock
from etils import epath

from ppvae_jax.errors import DamagedError, UserError
from ppvae_jax.runtime import atomic, files

_FILE, _LOCK = "review.jsonl", ".review.lock"
_DAMAGE = ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError
Verdict = Literal["unread", "kept", "rejected"]
Line = dict[str, Any]
Changes = Mapping[int, tuple[Line, Line]]  # By a row's id: some of its fields, before and after.


class StaleError(UserError):
    """A decision was made on what no longer is so."""


class Row(NamedTuple):
    """A generated text, as it stands now."""

    text: str
    label: str
    confidence: float
    nearest: str  # The label's example that is most like it.
    written: tuple[str, str]  # The text and the label that those two are of, before any edit.
    verdict: Verdict = "unread"
    id: int = 0  # The line on which it first stood.


class Review:
    """Each line is a row's new state, or says what plugins have learned from the rows.

    Any number of threads and processes may share it: each call first reads what the others wrote.
    Only a `strict` one refuses a damaged line, so such a folder can be inspected and unplugged.
    """

    def __init__(self, folder: epath.PathLike, strict: bool = False):
        self.path = files.absolute(folder) / _FILE
        self._strict = strict
        self._lock = threading.Lock()
        self._reset()

    def start(self) -> None:
        """Makes an empty log, unless another process has made one meanwhile."""
        with self._turn():
            self._append([])

    def rows(self) -> list[Row]:
        """Oldest first."""
        with self._current():
            return list(self._rows.values())

    def kept(self, label: str) -> list[str]:
        return [row.text for row in self.rows() if (row.label, row.verdict) == (label, "kept")]

    def since(self, mark: str) -> tuple[list[Row], str, bool]:
        """The rows that changed after a `mark`, the next mark, and whether they replace all.

        They do if the log no longer begins as it did then.
        """
        with self._current():
            size = mark.partition("-")[0]
            known = self._read[: int(size)] if size.isdecimal() else b""
            whole = mark != _mark(known)
            lines = 0 if whole else known.count(b"\n")
            rows = [row for id, row in self._rows.items() if self._changed[id] > lines]
            return rows, _mark(self._read), whole

    def own(self, label: str, examples: Iterable[str]) -> list[str]:
        """Those of a plugin's examples that the user gave, and that did not join them as rows."""
        with self._current():
            joined = self._joined_by(label)
        return [text for text in examples if files.fingerprint(text) not in joined]

    def join(self, label: str, own: Iterable[str], kept: Iterable[str]) -> None:
        """Records, before a plugin learns, which of its examples will be there only as rows."""
        if self.path.exists():
            with self._turn():
                joined = self._joined_by(label) | set(map(files.fingerprint, kept))
                joined -= set(map(files.fingerprint, own))
                if joined != self._joined.get(label):
                    self._append([{"label": label, "joined": sorted(joined)}])

    def unlearned(self) -> tuple[list[str], int]:
        """The labels with decisions that are news to their plugins, and the last line's number."""
        with self._current():
            return [k for k, line in self._decided.items() if line > self._learned], self._lines

    def learned(self, until: int) -> None:
        with self._turn():
            self._append([{"learned": until}])

    def add(self, rows: Sequence[Row]) -> None:
        with self._turn():
            self._append([row._asdict() | {"id": i} for i, row in enumerate(rows, self._lines + 1)])

    def change(self, changes: Changes) -> None:
        """All or none. Twice is the same as once."""
        gone = StaleError("The row is no longer there.")
        if not self.path.exists():
            raise gone
        with self._turn():
            lines = []
            for id, (before, after) in changes.items():
                if not (row := self._rows.get(id)):
                    raise gone
                if row == row._replace(**after):
                    continue
                if row != row._replace(**before):
                    raise StaleError(f"Another tab has changed a row, which is now “{row.text}”.")
                lines.append(row._asdict() | after)
            self._append(lines)

    def rename(self, old: str, new: str) -> None:
        def renamed(line: Line) -> Line:
            if "written" in line and line["written"][1] == old:
                line["written"][1] = new
            return line | {"label": new} if line.get("label") == old else line

        self._rewrite(renamed)

    def forget(self, label: str) -> None:
        """Blanks a label's rows. One that was moved away loses only where it came from."""

        def blanked(line: Line) -> Line:
            if line.get("label") == label:  # Even if the rest of it is damaged.
                return {}
            if (latest := self._rows.get(line.get("id", 0))) and latest.label == label:
                return {}
            if "written" in line and line["written"][1] == label:
                return line | {"nearest": "", "written": [line["text"], ""]}
            return line

        self._rewrite(blanked)

    def erase_examples(self, texts: Collection[str]) -> None:
        self._rewrite(lambda line: line | {"nearest": ""} if line.get("nearest") in texts else line)

    def _rewrite(self, change: Callable[[Line], Line]) -> None:
        """Each line keeps its number."""
        if self.path.exists():
            with self._turn():
                lines = bytes(self._read).split(b"\n")
                for place, line in enumerate(lines):
                    with contextlib.suppress(*_DAMAGE):
                        lines[place] = json.dumps(change(json.loads(line))).encode()
                atomic.write(self.path, b"\n".join(lines))

    def _append(self, lines: Iterable[Line]) -> None:
        with open(self.path, "ab") as file:
            file.truncate(len(self._read))
            file.write("".join(json.dumps(line) + "\n" for line in lines).encode())
            file.flush()
            os.fsync(file.fileno())

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        """To write in."""
        turn = filelock.FileLock(self.path.with_name(_LOCK))
        with files.writing(self.path), turn, self._current():
            yield

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        """Reads on. A line without its end is still being written, or its writer was killed."""
        with self._lock:
            content = self.path.read_bytes() if self.path.exists() else b""
            if not content.startswith(self._read):
                self._reset()
            for line in content[len(self._read) :].split(b"\n")[:-1]:
                try:
                    self._apply(json.loads(line), self._lines + 1)
                except _DAMAGE as error:
                    if self._strict:
                        where = f"Line {self._lines + 1:,} of {self.path}"
                        raise DamagedError(where, "Mend it, or replace it with {}.") from error
                self._read += line + b"\n"
                self._lines += 1
            yield

    def _reset(self) -> None:
        self._read = bytearray()
        self._lines = 0  # Of `_read`.
        self._learned = 0  # The last line that the plugins know of.
        self._rows: dict[int, Row] = {}
        self._changed: dict[int, int] = {}  # The line of each row's last change,
        self._decided: dict[str, int] = {}  # and of each label's last decision.
        self._first_kept: dict[str, dict[str, int]] = collections.defaultdict(dict)
        self._joined: dict[str, set[str]] = {}  # Hashes of texts, by label.

    def _apply(self, line: Line, number: int) -> None:
        if "learned" in line:
            self._learned = int(line["learned"])
        elif "joined" in line:
            self._joined[line["label"]] = set(map(str, line["joined"]))
        elif line:
            row = _checked(Row(**line))
            for each in (self._rows.get(row.id, row), row):
                if each.verdict != "unread":
                    self._decided[each.label] = number
            if row.verdict == "kept":
                self._first_kept[row.label].setdefault(row.text, number)
            self._rows[row.id], self._changed[row.id] = row, number

    def _joined_by(self, label: str) -> set[str]:
        """Without a record of them, they are all that were kept before the last learning."""
        kept = (text for text, line in self._first_kept[label].items() if line <= self._learned)
        return self._joined[label] if label in self._joined else set(map(files.fingerprint, kept))


def _mark(content: bytes | bytearray) -> str:
    return f"{len(content)}-{zlib.crc32(content)}"


def _checked(row: Row) -> Row:
    """A stranger may have written it."""
    text, label = row.written
    for each in (row.text, row.label, row.nearest, text, label):
        str.encode(each)  # It raises an error for another type, or for half a character.
    if not (row.verdict in get_args(Verdict) and 0 <= row.confidence <= 1 and type(row.id) is int):
        raise ValueError("It is no row.")
    return row._replace(written=(text, label))
