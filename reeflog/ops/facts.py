"""One look at a journal and its daemon: everything that `health`, `top` and /metrics go by."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from reeflog.journal import bookmarks, consumers, losses, snapshot, status
from reeflog.journal.database import Database, storage_errors
from reeflog.journal.locks import daemon_lock
from reeflog.journal.losses import Unavailable, Unreachable
from reeflog.journal.proof import breaks, checkpoints, coverage, token_accounts
from reeflog.journal.proof.coverage import Span
from reeflog.journal.snapshot import Snapshot
from reeflog.journal.webhooks import deliveries


class Disk(NamedTuple):
    free_bytes: int
    size_bytes: int
    journal_bytes: int
    wal_bytes: int = 0


class Target(NamedTuple):
    id: str
    delivered: int
    pending: int
    dead_letters: int
    error: str | None
    failing_s: float


@dataclass(frozen=True, kw_only=True)
class Facts:
    at: int
    db: str
    program: str | None
    daemon_since: int | None  # None if no journal process runs.
    snapshot: Snapshot | None  # None unless that process wrote it.
    counts: dict[str, Any]  # Those of `status`.
    counters: dict[str, int]
    window: Span | None  # From the first slot that the audit answers for, to the finalized one.
    owed: list[Span]  # Within the window.
    unreachable: list[Unreachable]
    unavailable: Unavailable
    targets: list[Target]
    disk: Disk
    unwatched: token_accounts.Unwatched = token_accounts.ALL_WATCHED
    lags: tuple[bookmarks.ConsumerLag, ...] = ()
    rollbacks: losses.Rollbacks = losses.NO_ROLLBACKS
    unreachable_history: str | None = None
    slots_ahead: int = 0  # Of its chain.
    open_breaks: int = 0
    first_break: breaks.Break | None = None

    @property
    def silent_s(self) -> float:
        """Since the journal process last wrote its snapshot, or else since it started."""
        heard_at = self.snapshot.at if self.snapshot else self.daemon_since
        return 0 if heard_at is None else max(self.at - heard_at, 0) / 1000

    @property
    def lag_slots(self) -> int:
        finalized, complete = self.counts["finalized_slot"], self.counts["complete_through_slot"]
        return 0 if finalized is None or complete is None else max(finalized - complete, 0)


def gather(db: Database, now_ms: int) -> Facts:
    lock = daemon_lock(db.path)
    since = lock.taken_at() if lock.is_held() else None
    with storage_errors(db.path), db:
        seen = snapshot.read(db)
        is_current = seen and since is not None and max(seen.at, seen.started_at) >= since
        counts = status.counts(db)
        window, owed = _coverage(db, counts["finalized_slot"])
        return Facts(
            at=now_ms,
            db=db.path,
            program=db.fact("program"),
            daemon_since=since,
            snapshot=seen if is_current else None,
            counts=counts,
            counters=db.counters(),
            window=window,
            owed=owed,
            unreachable=losses.unreachable(db),
            unavailable=losses.unavailable(db),
            targets=_targets(db, now_ms),
            disk=_disk(Path(db.path).resolve()),
            unwatched=token_accounts.unwatched(db),
            lags=tuple(bookmarks.lags(db)),
            rollbacks=losses.rollbacks(db),
            unreachable_history=losses.unreachable_history(db),
            slots_ahead=checkpoints.slots_ahead(db),
            open_breaks=breaks.count_open(db),
            first_break=next(iter(breaks.oldest(db, breaks.OPEN, 1)), None),
        )


def _coverage(db: Database, finalized: int | None) -> tuple[Span | None, list[Span]]:
    floor = coverage.floor(db, coverage.ALL)
    if finalized is None or floor is None or floor > finalized:
        return None, []
    window = Span(floor, finalized)
    return window, coverage.owed_by_laggards(db, window)


def _targets(db: Database, now_ms: int) -> list[Target]:
    since = consumers.failing_since(db)
    return [
        Target(
            id=each.target,
            delivered=each.delivered + each.reorg_delivered,
            pending=each.pending_events + each.pending_retractions,
            dead_letters=each.dead_letters,
            error=each.last_error or each.reorg_error,
            failing_s=max(now_ms - (since.get(each.target) or now_ms), 0) / 1000,
        )
        for each in deliveries.overview(db)
    ]


def _disk(journal: Path) -> Disk:
    usage = shutil.disk_usage(journal.parent)
    wal = Path(f"{journal}-wal")  # It stays for as long as the caller has the journal open.
    wal_bytes = wal.stat().st_size if wal.exists() else 0
    return Disk(usage.free, usage.total, journal.stat().st_size, wal_bytes)
