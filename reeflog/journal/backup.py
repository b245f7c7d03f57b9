"""Backups: one file that holds the journal as it was at one commit."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import apsw

from reeflog.base.errors import Refused, StorageError
from reeflog.journal.database import Database, open_to_read, storage_errors, write_errors


def backup(db: Database, to: str, now_ms: int, *, force: bool = False) -> dict[str, Any]:
    target = Path(to).resolve()
    _require_room_at(to, force)
    with checked_copy(db, beside=target) as draft:
        with storage_errors(to), closing(Database(str(draft), apsw.SQLITE_OPEN_READWRITE)) as copy:
            copy.set_fact("backed_up_at", now_ms)
            contents = describe(copy)
        _require_room_at(to, force)  # Copying may have taken hours.
        put_in_place(draft, target)
    return {**contents, "to": to, "bytes": target.stat().st_size}


def describe(db: Database) -> dict[str, Any]:
    return {
        "journal_id": db.fact("journal_id"),
        "program": db.fact("program"),
        "max_seq": db.counter("seq"),
        "complete_through_slot": db.fact("complete_through_slot"),
    }


@contextmanager
def checked_copy(db: Database, beside: Path) -> Iterator[Path]:
    """A draft of one snapshot, without free pages. It is removed unless it was put in place."""
    draft = beside.with_name(f".{beside.name}.{os.getpid()}.draft")
    _remove(draft)
    try:
        with storage_errors(db.path), write_errors(str(beside)):
            draft.touch(mode=Path(db.path).stat().st_mode & 0o666 | 0o600)
            db.run("VACUUM INTO ?", str(draft))
            with closing(Database(str(draft), apsw.SQLITE_OPEN_READONLY)) as copy:
                copy.require_sound("integrity_check")
        yield draft
    finally:
        _remove(draft)


def put_in_place(draft: Path, target: Path) -> None:
    """After a power loss the target is either what it was, or the whole draft."""
    with write_errors(str(target)):
        _sync(draft)
        remove_sidecars(target)  # SQLite would replay another file's log into this one.
        _sync(target.parent)
        draft.replace(target)
        _sync(target.parent)


def remove_sidecars(path: Path) -> None:
    for suffix in ("-wal", "-shm", "-journal"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _require_room_at(to: str, force: bool) -> None:
    if not Path(to).resolve().parent.is_dir():
        raise Refused(f"backup: the directory of --to {to} does not exist; create it first")
    if not Path(to).exists():
        return
    if not _is_backup(to):
        raise Refused(f"backup: --to {to} exists and is no backup; give the name of a new file")
    if not force:
        raise Refused(f"backup: --to {to} exists; give another name, or replace it with --force")


def _is_backup(path: str) -> bool:
    try:
        with closing(open_to_read(path, any_format=True)) as db:
            return db.fact("backed_up_at") is not None
    except (Refused, StorageError):
        return False


def _remove(path: Path) -> None:
    path.unlink(missing_ok=True)
    remove_sidecars(path)


def _sync(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)
