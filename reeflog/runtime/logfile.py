"""The event log file. Only the holder of the writer lock appends to it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from reeflog.base.clock import Clock
from reeflog.base.errors import Refused
from reeflog.base.eventlog import describe, off_event, on_event
from reeflog.base.files import identity
from reeflog.runtime.routine import RoutineFilter

ROTATE_AT_BYTES = 32 * 2**20
ROTATED_FILES_KEPT = 5


def default_path(db_path: str) -> str:
    # Resolved, so that every path to one journal meets the same log.
    return f"{Path(db_path).resolve()}.events.log"


def check_path(path: str, db_path: str) -> None:
    file, journal = Path(path).resolve(), Path(db_path).resolve()
    if str(file) in (f"{journal}{suffix}" for suffix in ("", "-wal", "-shm")):
        raise _unwritable(path, "that file is part of the journal")
    if file.is_dir():
        raise _unwritable(path, "it is a directory")
    if not file.parent.is_dir():
        raise _unwritable(path, "its directory does not exist")


def format_line(name: str, fields: Mapping[str, Any]) -> str:
    stamp = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return f"{stamp} [event] {describe(name, fields)}"


@contextmanager
def writing_to(path: str) -> Iterator[None]:
    try:
        file = _File(path, maxBytes=ROTATE_AT_BYTES, backupCount=ROTATED_FILES_KEPT)
    except OSError as error:
        raise _unwritable(path, error.strerror) from None

    def write(name: str, fields: Mapping[str, Any]) -> None:
        file.emit(logging.makeLogRecord({"msg": format_line(name, fields)}))

    observer = RoutineFilter(write, Clock())
    on_event(observer)
    try:
        yield
    finally:
        off_event(observer)
        with suppress(OSError):
            file.close()


def _unwritable(path: str, cause: str | None) -> Refused:
    return Refused(f"cannot write the event log {path}: {cause}; give --event-log another path")


class _File(RotatingFileHandler):
    def emit(self, record: logging.LogRecord) -> None:
        """Once the file is closed, the base class opens whatever is at the path."""
        with suppress(OSError):
            if (stream := self.stream) and identity(self.baseFilename) != identity(stream.fileno()):
                self.stream = None
                stream.close()
        super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk loses lines and nothing else. The journal reports it on stderr."""
