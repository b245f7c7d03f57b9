"""Creating and opening a fence's SQLite file. Anything else is refused, and left as it was."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from reeflog.base.errors import Refused, StorageError
from reeflog.journal.database import Database

APPLICATION_ID = int.from_bytes(b"rfnc")
FORMAT = 1

SCHEMA = """
CREATE TABLE scopes (
    scope   TEXT PRIMARY KEY,
    records INTEGER NOT NULL,  -- kept here, so that no step counts the history
    active  TEXT               -- the id that has the scope
) STRICT, WITHOUT ROWID;

CREATE TABLE records (
    scope        TEXT    NOT NULL,
    id           TEXT    NOT NULL,
    owner        TEXT    NOT NULL,
    intent       TEXT    NOT NULL,  -- JSON with sorted keys, as is the receipt
    phase        TEXT    NOT NULL,
    raw          BLOB,
    hash         TEXT,
    receipt      TEXT,
    acknowledged INTEGER NOT NULL,
    checksum     TEXT    NOT NULL,  -- of the other columns; SQLite keeps none of its own
    PRIMARY KEY (scope, id)
) STRICT;

CREATE UNIQUE INDEX one_active_in_a_scope ON records (scope)
    WHERE NOT acknowledged AND phase != 'cancelled';
"""


class Damaged(Refused):
    """The fence cannot vouch for what it holds, so it permits nothing."""

    @classmethod
    def at(cls, path: str, what: object) -> "Damaged":
        return cls(
            f"the fence {path} is damaged ({what}); keep the file, and check on the chain what "
            "was sent before you replace it"
        )


@contextmanager
def storage_errors(path: str) -> Iterator[None]:
    try:
        yield
    except apsw.NotADBError:
        raise _not_a_fence(path) from None
    except (apsw.CorruptError, apsw.SQLError, apsw.ConstraintError, UnicodeDecodeError) as error:
        raise Damaged.at(path, error) from None
    except (apsw.Error, OSError) as error:
        raise StorageError(
            f"cannot use the fence {path}: {error}; check that it is open, the disk's free space "
            "and the file's permissions"
        ) from None


def open_fence(path: str) -> Database:
    with storage_errors(path):
        if not os.path.lexists(path):
            _create(Path(path))
        _inspect(path)
        db = Database(path, apsw.SQLITE_OPEN_READWRITE)
        db.pragma("synchronous", "full")
        db.pragma("fullfsync", True)
    return db


def _create(target: Path) -> None:
    # Built aside and linked into place: of racing processes one wins, and none sees half a file.
    if not target.parent.is_dir():
        raise Refused(f"the directory of the fence {target} does not exist; create it first")
    with tempfile.TemporaryDirectory(prefix=f"{target.name}.", dir=target.parent) as aside:
        draft = Path(aside, "draft")
        draft.touch(mode=0o600)  # It will hold signed transactions that are not yet sent.
        with closing(Database(str(draft), apsw.SQLITE_OPEN_READWRITE)) as db:
            with db:
                db.execute(SCHEMA)
                db.pragma("application_id", APPLICATION_ID)
                db.pragma("user_version", FORMAT)
            db.pragma("journal_mode", "wal")
        # SQLite syncs the directory, and with it this link, when it first syncs the WAL.
        with suppress(FileExistsError):
            target.hardlink_to(draft)


def _inspect(path: str) -> None:
    """Read the whole file once, since a broken index could make a known id look new."""
    if not Path(path).is_file():
        raise _not_a_fence(path)
    if Path(path).stat().st_size == 0:
        raise Refused(f"{path} is empty; if it never was a fence, remove it and one will be made")
    with closing(Database(path, apsw.SQLITE_OPEN_READONLY)) as db, db:
        if db.pragma("application_id") != APPLICATION_ID:
            raise _not_a_fence(path)
        if (found := db.pragma("user_version")) > FORMAT:
            raise Refused(
                f"the fence {path} has format {found}, and this reeflog reads up to {FORMAT}; "
                "upgrade reeflog"
            )
        if db.value("PRAGMA integrity_check(1)") != "ok":
            raise Damaged.at(path, "it fails SQLite's integrity check")
        kept = db.rows("SELECT scope, count(*) FROM records GROUP BY scope ORDER BY scope")
        if kept != db.rows("SELECT scope, records FROM scopes ORDER BY scope"):
            raise Damaged.at(path, "records were added or removed")


def _not_a_fence(path: str) -> Refused:
    return Refused(f"{path} is not a reeflog fence; give the fence a file of its own")
