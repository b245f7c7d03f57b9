"""Emptying the write-ahead log without holding up a commit.

SQLite's automatic checkpoint copies and syncs megabytes inside whichever commit fills the log.
Here a thread does that. The log starts over only once it is copied to its very end, so the writer
then copies the few pages that were added meanwhile. A commit is durable before any of this.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import apsw

from reeflog.journal.database import CHECKPOINT_AT_PAGES, Database

PAGES_MAX = 3 * CHECKPOINT_AT_PAGES  # Past this, the writer waits for the thread.


class Checkpointer:
    """Close it before the writer, whose own close is what removes the log."""

    def __init__(self, writer: Database) -> None:
        self._writer = writer
        self._own = Database(writer.path, apsw.SQLITE_OPEN_READWRITE)
        self._own.pragma("synchronous", "full")
        self._thread = ThreadPoolExecutor(1, "reeflog-checkpoint")
        self._copying: Future[None] | None = None
        writer.set_wal_hook(self._after_commit)

    def close(self) -> None:
        self._writer.wal_autocheckpoint(CHECKPOINT_AT_PAGES)
        self._thread.shutdown()
        self._own.close()

    def _after_commit(self, _db: apsw.Connection, _schema: str, pages: int) -> int:
        if pages < CHECKPOINT_AT_PAGES:
            self._copying = None  # If there was one, it reached the end by itself.
        elif self._copying is None:
            self._copying = self._thread.submit(_checkpoint, self._own)
        elif self._copying.done() or pages >= PAGES_MAX:
            self._copying.result()
            self._copying = None
            _checkpoint(self._writer)
        return apsw.SQLITE_OK


def _checkpoint(db: Database) -> None:
    # As with SQLite's own, a failure leaves the pages in the log, for the next try.
    with suppress(apsw.Error):
        db.wal_checkpoint("main")
