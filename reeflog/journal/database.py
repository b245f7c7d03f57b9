"""Creating and opening a journal file. Anything else is refused, and left as it was."""

import os
import secrets
import shlex
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from itertools import starmap
from pathlib import Path
from typing import Any, Literal, TypeVar

import apsw
import zstandard

from reeflog.base.errors import Refused, StorageError
from reeflog.journal.locks import writer_lock
from reeflog.messages.commands import Audit

APPLICATION_ID = int.from_bytes(b"reef")
_HERE = Path(__file__).parent
# schema.sql is format 1, and each script is named for the format that it leads to.
_SCRIPTS = sorted(_HERE.glob("migrations/*.sql"), key=lambda path: int(path.name.split("-")[0]))
MIGRATIONS = tuple(script.read_text() for script in _SCRIPTS)
UPGRADE_WAIT_S = 5
BUSY_TIMEOUT_MS = 10_000
CHECKPOINT_AT_PAGES = 4000
# A larger journal would take too long to start. Its damage is found when it is read, or backed up.
CHECKED_AT_OPEN_MAX_BYTES = 256 * 2**20

_DISK_ERRORS = (
    apsw.FullError,
    apsw.IOError,
    apsw.ReadOnlyError,
    apsw.CantOpenError,
    apsw.BusyError,
)

Fact = Literal[
    "journal_id",
    "program",
    "audit",
    "genesis_hash",
    "origin_slot",
    "finalized_slot",
    "complete_through_slot",
    "pruned_slot",
    "pruned_events",
    "pruned_reorgs",
    "pruned_settled",
    "snapshot",
    "event_log",
    "backed_up_at",
    "accepted_through_seq",
    "mended_through_slot",
    "accepted_reorg_id",
]
T = TypeVar("T")


class Damaged(Refused):
    """The file is corrupt, or never was a journal."""

    def __init__(self, finding: str, fix: str) -> None:
        super().__init__(f"{finding}; {fix}")
        self.finding = finding


def current_format() -> int:
    return len(MIGRATIONS) + 1


class Database(apsw.Connection):
    def __init__(self, path: str, flags: int) -> None:
        # Absolute, so that SQLite reads no name as a URI or as `:memory:`.
        super().__init__(str(Path(path).absolute()), flags)
        self.path = path
        self.set_busy_timeout(BUSY_TIMEOUT_MS)
        # Otherwise a statement with `LIMIT ?` is planned again each time that it runs.
        self.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:  # type: ignore[override]
        # When a write fails midway SQLite rolls back by itself. That apsw then finds nothing to
        # roll back must not hide the disk's error.
        is_undone = error is not None and not self.in_transaction
        with suppress(apsw.SQLError) if is_undone else nullcontext():
            super().__exit__(kind, error, traceback)

    def row(self, sql: str, *values: Any) -> Any:
        """The first row, or None. The statement is run to its end, so it holds no snapshot."""
        rows = self.execute(sql, values).fetchall()
        return rows[0] if rows else None

    def rows(self, sql: str, *values: Any) -> list[Any]:
        return self.execute(sql, values).fetchall()

    def rows_as(self, make: Callable[..., T], sql: str, *values: Any) -> list[T]:
        """Each row, given to `make` as its arguments."""
        return list(starmap(make, self.rows(sql, *values)))

    def value(self, sql: str, *values: Any) -> Any:
        row = self.row(sql, *values)
        return None if row is None else row[0]

    def is_true(self, sql: str, *values: Any) -> bool:
        """Whether there is a row, and its first value is neither 0 nor null."""
        return bool(self.value(sql, *values))

    def column(self, sql: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.execute(sql, values)]

    def run(self, sql: str, *values: Any) -> int:
        """Execute a statement, and return how many rows it changed."""
        self.execute(sql, values)
        return self.changes()

    def fact(self, name: Fact) -> Any:
        return self.value("SELECT value FROM facts WHERE name = ?", name)

    def set_fact(self, name: str, value: str | int | None) -> None:
        self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)

    def counters(self) -> dict[str, int]:
        return dict(self.rows("SELECT name, value FROM counters"))

    def counter(self, name: str) -> int:
        return self.value("SELECT value FROM counters WHERE name = ?", name) or 0

    def add_to_counter(self, name: str, amount: int) -> int:
        total: int = self.value(
            """INSERT INTO counters VALUES (?, ?)
               ON CONFLICT DO UPDATE SET value = value + excluded.value RETURNING value""",
            name,
            amount,
        )
        return total

    def audit(self) -> Audit:
        """The audit of the last start."""
        audit: Audit = self.fact("audit") or "index"
        return audit

    def watches(self, address: str) -> bool:
        return bool(self.value("SELECT 1 FROM addresses WHERE address = ?", address))

    def require_sound(self, check: Literal["quick_check", "integrity_check"]) -> None:
        """Read every page. The quick check does not compare the indexes with their tables."""
        if (found := self.pragma(check, 1)) != "ok":
            raise apsw.CorruptError(found.splitlines()[-1])

    def require_watched(self, program: str | None, command: str) -> None:
        if program is not None and not self.watches(program):
            raise Refused(
                f"{command}: --program {program} is not watched by {self.path}, the journal of "
                f"{self.fact('program') or 'no one program'}; use another --db, or "
                f"`reeflog address add {program}`"
            )


@contextmanager
def storage_errors(path: str) -> Iterator[None]:
    """Turn SQLite's complaints about the file or the disk into errors that name the fix."""
    try:
        yield
    except apsw.NotADBError:
        raise _not_a_journal(path) from None
    except (apsw.CorruptError, zstandard.ZstdError) as error:
        fix = "move it aside and `reeflog restore --from BACKUP`"
        raise Damaged(f"{path} is corrupt ({error})", fix) from None
    except _DISK_ERRORS as error:
        raise _unusable(path, error) from None


@contextmanager
def write_errors(path: str) -> Iterator[None]:
    """For a file that is being made from a journal: the disk's complaints are about this one."""
    try:
        yield
    except (OSError, *_DISK_ERRORS) as error:
        raise _unusable(path, error) from None


def exists(path: str) -> bool:
    """Refuses a directory, a device or a pipe, which a new journal must not take the place of."""
    file = Path(path)
    if path.endswith("/") or (file.exists() and not file.is_file()):
        raise Damaged(f"{path} is not a regular file", "give --db a file, such as reeflog.db")
    return file.exists() and file.stat().st_size > 0


def create(path: str, program: str | None = None, since_slot: int | None = None) -> None:
    """Make a journal. Asking again for the one that is there is harmless."""
    if not exists(path):
        _build(path, program, since_slot)
    with closing(open_to_read(path, any_format=True)) as db:
        if program not in (None, identity := db.fact("program")):
            raise Refused(
                f"init: {path} is the journal of {identity or 'no one program'}, not of --program "
                f"{program}; use another --db, or `reeflog address add {program}`"
            )
        if since_slot not in (None, db.fact("origin_slot")):
            raise Refused(
                f"init: --since-slot {since_slot} cannot move the origin of {path}; use another "
                f"--db, or `reeflog repair --since-slot {since_slot}` to add older events"
            )


def open_to_read(path: str, *, any_format: bool = False) -> Database:
    """An older format is upgraded first, unless `any_format` will do."""
    if not exists(path):
        raise Refused(
            f"there is no journal at {path}; create one with "
            f"`reeflog init --db {shlex.quote(path)} --program <address>`"
        )
    with storage_errors(path):
        db = Database(path, apsw.SQLITE_OPEN_READONLY)
        found = db.pragma("user_version")
        if db.pragma("application_id") != APPLICATION_ID or found < 1:
            raise _not_a_journal(path)
        if found > current_format():
            raise Refused(
                f"{path} has format {found}, and this reeflog reads up to {current_format()}; "
                "upgrade reeflog"
            )
        if found < current_format() and not any_format:
            _upgrade(db)
        db.fact("journal_id")  # Reads the schema, so that a damaged one is refused here.
    return db


def open_to_write(path: str) -> Database:
    """Open and upgrade a journal. The caller holds the writer lock."""
    with closing(open_to_read(path, any_format=True)) as db, storage_errors(path):
        if db.fact("backed_up_at") is not None:
            raise Refused(
                f"{path} is a backup, and would give out ids that were used since; make a journal "
                f"of it with `reeflog restore --from {shlex.quote(path)} --db JOURNAL`"
            )
        if db.pragma("page_count") * db.pragma("page_size") <= CHECKED_AT_OPEN_MAX_BYTES:
            db.require_sound("quick_check")
    with storage_errors(path):
        db = Database(path, apsw.SQLITE_OPEN_READWRITE)
        # Litestream writes too. Only a transaction that has not yet read can wait for its lock.
        db.transaction_mode = "IMMEDIATE"
        db.pragma("journal_mode", "wal")
        db.pragma("synchronous", "full")
        db.pragma("journal_size_limit", 64 * 2**20)
        db.pragma("wal_autocheckpoint", CHECKPOINT_AT_PAGES)
        migrate(db)
    return db


def migrate(db: Database) -> None:
    """Each step is one transaction, so a crash leaves a whole journal of some format."""
    for script in MIGRATIONS[db.pragma("user_version") - 1 :]:
        with db:
            db.execute(script).fetchall()
            db.pragma("user_version", db.pragma("user_version") + 1)


def _upgrade(db: Database) -> None:
    with writer_lock(db.path) as lock:
        if lock.acquire(UPGRADE_WAIT_S):
            open_to_write(db.path).close()
    if (found := db.pragma("user_version")) < current_format():
        raise Refused(
            f"{db.path} has the older format {found}, and another process is writing to it; "
            "restart the daemon with this release, and let it finish the upgrade"
        )


def _build(path: str, program: str | None, since_slot: int | None) -> None:
    # Built aside and then moved, so that a crash leaves no half-made journal.
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise Refused(f"init: the directory of {path} does not exist; create it first")
    draft = target.with_name(f"{target.name}.{os.getpid()}.new")
    flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE
    try:
        with storage_errors(path), closing(Database(str(draft), flags)) as db:
            with db:
                db.execute((_HERE / "schema.sql").read_text())
                db.pragma("application_id", APPLICATION_ID)
                db.pragma("user_version", 1)
                migrate(db)
                db.set_fact("journal_id", secrets.token_hex(8))
                db.set_fact("program", program)
                if program is not None:
                    db.run("INSERT INTO addresses (address) VALUES (?)", program)
                if since_slot is not None:
                    set_origin(db, since_slot)
            db.pragma("journal_mode", "wal")
        if not exists(path):
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def set_origin(db: Database, slot: int) -> None:
    db.set_fact("origin_slot", slot)
    db.set_fact("complete_through_slot", slot - 1)
    db.run("UPDATE addresses SET origin_slot = ?", slot)
    db.run("DELETE FROM histories WHERE first_slot >= ?", slot)
    db.run("UPDATE histories SET last_slot = ? - 1", slot)
    if db.audit() == "index":
        db.run("INSERT OR REPLACE INTO audited SELECT subject, ? - 1, 0 FROM subjects", slot)


def _not_a_journal(path: str) -> Damaged:
    fix = "give --db the file that `reeflog init` made"
    return Damaged(f"{path} is not a reeflog journal", fix)


def _unusable(path: str, error: Exception) -> StorageError:
    cause = error.strerror if isinstance(error, OSError) else error
    return StorageError(
        f"cannot use {path}: {cause}; check the disk's free space and the file's permissions"
    )
