"""Noticing that the journal was deleted or replaced under the daemon."""

from pathlib import Path

from reeflog.base.errors import StorageError
from reeflog.base.eventlog import emit
from reeflog.base.files import identity


class JournalPresence:
    """SQLite goes on writing to a deleted file, which no reader will ever see."""

    def __init__(self, db_path: str) -> None:
        self._opened = {
            path: identity(path) for path in (db_path, f"{Path(db_path).resolve()}-wal")
        }

    def require(self) -> None:
        for path, opened in self._opened.items():
            if opened and (found := identity(path)) != opened:
                error = (
                    f"{path} was {'replaced' if found else 'deleted or moved'} while the daemon "
                    "ran; put a backup in its place with `reeflog restore`, or begin anew with "
                    "`reeflog init`, and start the daemon again"
                )
                emit("journal.lost", error=error)
                raise StorageError(error)
