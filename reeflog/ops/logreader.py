"""Reading the event log: its lines, and its files as rotation renames them."""

import json
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple

from reeflog.base.errors import Refused
from reeflog.base.eventlog import TROUBLE
from reeflog.base.files import identity
from reeflog.runtime.logfile import ROTATED_FILES_KEPT

LINE_MAX_BYTES = 2**20  # A longer one comes in pieces.
UNREADABLE = "unreadable"
SETBACKS = frozenset({"task.failed", "task.aborted", UNREADABLE})

FIELD = re.compile(r' ([\w.]+)=("(?:[^"\\]|\\.)*+"|[^ "]++)')
_HEAD = re.compile(r"(\d{4}-[\d-]{5}T[\d:.]{12}Z) \[event\] ([\w.]+)(?= |$)")


class Entry(NamedTuple):
    text: str  # As it is in the file, and so not yet safe to print.
    at: int | None
    name: str

    @property
    def fields(self) -> dict[str, str]:
        if self.at is None:
            return {"text": self.text}
        return {key: _unquote(value) for key, value in FIELD.findall(self.text)}

    @property
    def is_trouble(self) -> bool:
        return self.name in TROUBLE or self.name in SETBACKS


def parse(line: bytes) -> Entry:
    """What is not a line of the log, such as one torn by a full disk, is kept as `unreadable`."""
    text = line.decode("utf-8-sig", "backslashreplace").rstrip("\r\n")
    if head := _HEAD.match(text):
        with suppress(ValueError):
            return Entry(text, round(datetime.fromisoformat(head[1]).timestamp() * 1000), head[2])
    return Entry(text, None, UNREADABLE)


def _unquote(value: str) -> str:
    with suppress(ValueError):
        return str(json.loads(value)) if value.startswith('"') else value
    return value


@dataclass(frozen=True)
class Selection:
    """An entry must pass every test that is given, and any one glob of each."""

    names: tuple[str, ...] = ()
    fields: tuple[tuple[str, tuple[str, ...]], ...] = ()  # A key, and globs for its value.
    trouble: bool = False
    since: int | None = None
    until: int | None = None  # Exclusive.

    def __call__(self, entry: Entry) -> bool:
        if self.since is not None and (entry.at is None or entry.at < self.since):
            return False
        if self.until is not None and (entry.at is None or entry.at >= self.until):
            return False
        if self.trouble and not entry.is_trouble:
            return False
        if self.names and not _matches(entry.name, self.names):
            return False
        return all(
            f" {key}=" in entry.text and _matches(entry.fields.get(key), globs)
            for key, globs in self.fields
        )


def _matches(value: str | None, globs: tuple[str, ...]) -> bool:
    return value is not None and any(fnmatchcase(value, glob) for glob in globs)


class LogReader:
    """It holds its files open, so a rename takes nothing away and no inode is reused meanwhile."""

    def __init__(self, path: str, on_loss: Callable[[], None]) -> None:
        self._paths = [Path(path), *(Path(f"{path}.{n + 1}") for n in range(ROTATED_FILES_KEPT))]
        self._on_loss = on_loss
        self._files = self._open_all()  # Oldest first. The first is the one being read.

    @property
    def exists(self) -> bool:
        return bool(self._files)

    def last(self, count: int, wanted: Callable[[Entry], bool]) -> list[Entry]:
        """The newest entries, found from the end. `read` then goes on after them."""
        if not self._files:
            return []
        *older, newest = self._files
        end = _size(newest)
        end -= len(next(_backwards(newest, end)))  # A line that is still being written.
        found: list[Entry] = []
        for file, size in [(newest, end), *((file, _size(file)) for file in reversed(older))]:
            entries = filter(wanted, map(parse, filter(None, _backwards(file, size))))
            found += islice(entries, count - len(found))
        for file in older:
            file.close()
        newest.seek(end)
        self._files = [newest]
        return found[::-1]

    def read(self) -> Iterator[Entry]:
        """Every whole line that has not been read yet."""
        while True:
            # Looked at before reading: a file that has a successor has had its last line.
            self._notice_rotation()
            finished = len(self._files) > 1
            if self._files:
                yield from map(parse, _forwards(self._files[0], finished))
            if not finished:
                return
            self._files.pop(0).close()

    def close(self) -> None:
        for file in self._files:
            file.close()

    def _notice_rotation(self) -> None:
        if not self._files:
            self._files = self._open_all()
            return
        newest = identity(self._files[-1].fileno())
        if identity(self._paths[0]) in (newest, None):
            return
        present = self._open_all()
        identities = [identity(file.fileno()) for file in present]
        if newest in identities:
            seen = identities.index(newest) + 1
        else:  # Rotated out of existence, or moved by hand: only the times can place it.
            ended_ns = _written_ns(self._files[-1])
            seen = sum(_written_ns(file) < ended_ns for file in present[:-1])
            if seen == 0 and len(present) > ROTATED_FILES_KEPT:
                self._on_loss()
        for file in present[:seen]:
            file.close()
        self._files += present[seen:]

    def _open_all(self) -> list[BinaryIO]:
        """Tried again if a rotation came in between, which could have shown a file twice."""
        while True:
            files = [_open(path) for path in self._paths]
            opened = [file and identity(file.fileno()) for file in files]
            if opened == [*map(identity, self._paths)]:
                return [file for file in reversed(files) if file]
            for file in filter(None, files):
                file.close()


def _open(path: Path) -> BinaryIO | None:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # One look: rotation may rename it between two.
            raise Refused(f"the event log {path} is not a regular file; give --event-log one")
        return path.open("rb")
    except FileNotFoundError:
        return None
    except OSError as error:
        raise Refused(
            f"cannot read the event log {path}: {error.strerror}; run this as the daemon's user"
        ) from None


def _forwards(file: BinaryIO, finished: bool) -> Iterator[bytes]:
    if _size(file) < file.tell():  # Emptied by hand.
        file.seek(0, os.SEEK_END)  # Drops what is buffered.
        file.seek(0)
    while line := file.readline(LINE_MAX_BYTES):
        if not (line.endswith(b"\n") or finished or len(line) == LINE_MAX_BYTES):
            file.seek(-len(line), os.SEEK_CUR)
            return
        if line != b"\n":
            yield line


def _backwards(file: BinaryIO, end: int) -> Iterator[bytes]:
    """The first that it gives is whatever follows the last newline, which may be nothing."""
    rest = b""
    while end > 0:
        start = max(end - LINE_MAX_BYTES, 0)
        rest, *lines = (os.pread(file.fileno(), end - start, start) + rest).split(b"\n")
        yield from reversed(lines)
        if len(rest) >= LINE_MAX_BYTES:
            yield rest
            rest = b""
        end = start
    yield rest


def _size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def _written_ns(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_mtime_ns
