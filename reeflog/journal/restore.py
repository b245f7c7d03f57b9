"""Restoring a backup, so that every cursor stays valid and no id ever names two things.

Consumers hold ids that were given out after the backup, and nothing that survives need say how far
those went: the box may be gone, and the same backup may have been restored before. So the counters
jump to the clock, in microseconds. A journal gives out far fewer than a million ids a second, so
none has caught up with it, and it stays below JavaScript's 2^53 until the year 2255.
"""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import apsw

from reeflog.base.errors import Refused
from reeflog.journal import database
from reeflog.journal.backup import checked_copy, describe, put_in_place
from reeflog.journal.database import Database, open_to_read, storage_errors
from reeflog.journal.locks import daemon_lock, writer_lock

COUNTERS = ("seq", "position", "reorg_id")
ID_MAX = 2**53 - 1
LOCK_WAIT_S = 5


def restore(source: Database, db_path: str, now_ms: int, *, force: bool = False) -> dict[str, Any]:
    target = Path(db_path).resolve()
    if not target.parent.is_dir():
        raise Refused(f"restore: the directory of {db_path} does not exist; create it first")
    if target.exists() and target.samefile(source.path):
        raise Refused(f"restore: --from {source.path} is the journal itself; give another --db")
    if daemon_lock(db_path).is_held():
        raise Refused(f"restore: a daemon is running on {db_path}; stop it first")
    with ExitStack() as stack:
        if not stack.enter_context(writer_lock(db_path)).acquire(LOCK_WAIT_S):
            raise Refused(f"restore: another command is writing to {db_path}; let it finish")
        is_there = database.exists(db_path)
        last_ids = _last_ids_of_replaced(db_path, source, force) if is_there else []
        draft = stack.enter_context(checked_copy(source, beside=target))
        with (
            storage_errors(db_path),
            closing(Database(str(draft), apsw.SQLITE_OPEN_READWRITE)) as copy,
        ):
            database.migrate(copy)
            report = {**describe(copy), "db": db_path, "from": source.path}
            report["new_ids_after"] = _make_journal_of(copy, last_ids, now_ms)
            if is_there:
                _overwrite(db_path, copy)
        if not is_there:
            put_in_place(draft, target)
    return report


def open_source(path: str) -> Database:
    if not Path(path).is_file():
        raise Refused(f"restore: --from {path} is not a file; give one that `reeflog backup` wrote")
    try:
        source = open_to_read(path, any_format=True)
        with storage_errors(path):
            source.require_sound("integrity_check")
    except database.Damaged as error:
        raise Refused(f"restore: --from {error.finding}; give another backup") from None
    if source.fact("origin_slot") is None:
        raise Refused(
            f"restore: --from {path} was taken before the first start, so it cannot say what was "
            "lost; use `reeflog init --since-slot` instead"
        )
    return source


def _last_ids_of_replaced(db_path: str, source: Database, force: bool) -> list[int]:
    move_aside = f"restore replaces only a journal with its own backup, so move {db_path} aside"
    try:
        with closing(open_to_read(db_path, any_format=True)) as old, storage_errors(db_path):
            journal_id, last_ids = old.fact("journal_id"), [old.counter(each) for each in COUNTERS]
    except database.Damaged as error:
        raise Refused(f"restore: {error.finding}; {move_aside}") from None
    # A reader that has the file open would carry its cursor over into the other journal.
    if journal_id != source.fact("journal_id"):
        raise Refused(f"restore: {source.path} is of another journal; {move_aside}")
    if not force:
        raise Refused(
            f"restore: {db_path} exists, with events through seq {last_ids[0]}; "
            "move it aside, or replace it with --force"
        )
    return last_ids


def _make_journal_of(copy: Database, last_ids: list[int], now_ms: int) -> int:
    """Make a journal of a copy, and return the id that its counters go on from."""
    base = now_ms * 1000
    newest_ms = copy.value("SELECT first_seen FROM events ORDER BY seq DESC LIMIT 1") or 0
    if not max(newest_ms * 1000, *last_ids, *map(copy.counter, COUNTERS)) < base < ID_MAX:
        raise Refused(
            "restore: new ids come from the clock, which is behind the journal or centuries "
            "ahead; set the clock"
        )
    with copy:
        for name in COUNTERS:
            copy.add_to_counter(name, base - copy.counter(name))
        # The last two describe a daemon that is gone, perhaps with its box.
        copy.run("DELETE FROM facts WHERE name IN ('backed_up_at', 'snapshot', 'event_log')")
    copy.pragma("journal_mode", "wal")
    return base


def _overwrite(db_path: str, copy: Database) -> None:
    """One transaction on the same file, so that a reader that has it open just reads on."""
    with closing(Database(db_path, apsw.SQLITE_OPEN_READWRITE)) as db:
        db.pragma("synchronous", "full")
        with db.backup("main", copy, "main") as pages:
            pages.step()
        db.pragma("wal_checkpoint", "truncate")
