"""The figures that `status` reports. They come from kept counts, never from a scan."""

from collections import Counter
from typing import Any

import msgspec

from reeflog.journal import addresses as address_set
from reeflog.journal import bookmarks, snapshot
from reeflog.journal.database import Database, storage_errors
from reeflog.journal.locks import daemon_lock
from reeflog.journal.proof import coverage, periods, token_accounts
from reeflog.journal.proof.backfills import History, history_of
from reeflog.messages.base import Cost
from reeflog.messages.commands import Audit

OPEN_GAPS_SHOWN = 20
PAGE_ADDRESSES = 500


class Counts(msgspec.Struct, kw_only=True):
    events: int
    with_err: int
    confirmed: int
    finalized: int
    error: int
    missing: int
    reverted: int
    unsealed: int
    suspects: int
    gaps: int
    gaps_open: int
    blind_window_ms: int  # From opening to closing, of the gaps that are closed.
    backfilled: int
    waiting: int
    payload_pending: int
    payload_unavailable: int
    payload_invalid: int
    accounts_held: int
    accounts_missing: int
    accounts_unreachable: int
    owners_held: int
    owners_missing: int
    account_data_held: int
    account_data_missing: int
    max_seq: int
    max_position: int
    max_reorg_id: int
    min_slot: int | None
    max_slot: int | None
    origin_slot: int | None
    finalized_slot: int | None
    complete_through_slot: int | None
    pruned_through_seq: int
    watched_addresses: int  # Wallets included.
    watched_wallets: int
    watched_token_accounts: int
    histories_owed: int


class OpenGap(msgspec.Struct):
    id: int
    cause: str
    first_slot: int
    last_slot: int | None
    opened_at: int
    detail: str | None


class Status(Counts, kw_only=True):
    db: str
    journal_id: str
    program: str | None
    audit: Audit
    running: bool
    oldest_signature: str | None  # Of the standing events, by slot.
    newest_signature: str | None
    open_gaps: list[OpenGap]
    endpoints: list[dict[str, Any]]  # The snapshot's views, each with its streams and its misses.
    calls: dict[str, int]  # By method, of every run of the daemon.
    backlog: snapshot.Backlog | None
    consumers: list[bookmarks.ConsumerLag]


class Address(msgspec.Struct, kw_only=True):
    address: str
    label: str | None
    wallet: bool
    mints: list[str] | None
    origin_slot: int | None
    proven_through_slot: int | None
    token_accounts: int
    unwatched_token_accounts: int
    history: History | None


class AddressPage(msgspec.Struct):
    addresses: list[Address]
    next_after: str | None  # None on the last page.
    total: int
    program: str | None


def counts(db: Database) -> dict[str, Any]:
    with storage_errors(db.path), db:
        return msgspec.structs.asdict(read_counts(db))


def read(db: Database) -> Status:
    with storage_errors(db.path), db:
        seen = snapshot.read(db)
        return Status(
            **counts(db),
            db=db.path,
            journal_id=db.fact("journal_id"),
            program=db.fact("program"),
            audit=db.audit(),
            running=daemon_lock(db.path).is_held(),
            oldest_signature=_signature_at_end(db, "ASC"),
            newest_signature=_signature_at_end(db, "DESC"),
            open_gaps=_open_gaps(db),
            endpoints=_endpoints(db, seen) if seen else [],
            calls=_calls(db),
            backlog=seen.backlog if seen else None,
            consumers=bookmarks.lags(db),
        )


def report(db: Database) -> dict[str, Any]:
    plain: dict[str, Any] = msgspec.to_builtins(read(db))
    return plain


def call_counters(by_endpoint: dict[str, Cost]) -> dict[str, int]:
    """What a task's calls add to the journal's counters."""
    return {
        f"calls.{endpoint}.{method}": count
        for endpoint, calls in by_endpoint.items()
        for method, count in calls.items()
    }


def address_page(
    db: Database, after: str | None = None, limit: int = PAGE_ADDRESSES
) -> AddressPage:
    with storage_errors(db.path), db:
        keys = address_set.page(db, after or "", limit + 1)
        return AddressPage(
            [address(db, key) for key in keys[:limit]],
            next_after=keys[limit - 1] if len(keys) > limit else None,
            total=address_set.counts(db).addresses,
            program=db.fact("program"),
        )


def address(db: Database, watched: str) -> Address:
    label, wallet, mints, origin, unwatched = db.row(
        """SELECT label, addresses.wallet, mints, origin_slot, accounts
           FROM addresses LEFT JOIN unwatched USING (address) WHERE address = ?""",
        watched,
    )
    subjects = periods.subjects_of(db, watched)
    started = origin is not None
    return Address(
        address=watched,
        label=label,
        wallet=bool(wallet),
        mints=mints and msgspec.json.decode(mints),
        origin_slot=origin,
        proven_through_slot=min(coverage.run_end(db, e) for e in subjects) if started else None,
        token_accounts=len(token_accounts.of(db, watched)) if wallet else 0,
        unwatched_token_accounts=unwatched or 0,
        history=history_of(db, watched),
    )


def read_counts(db: Database) -> Counts:
    """Within the caller's transaction."""
    census: Counter[str] = Counter()
    for source, seal, failed, payload, account, events in db.rows("SELECT * FROM census"):
        for key in ("all", source, seal, f"payload {payload}", f"account {account}"):
            census[key] += events
        census["failed"] += events * failed
    waiting, owners, account_data = db.row("SELECT waiting, owners, account_data FROM sizes")
    held, owed = census["account held"], census["account owed"]
    watched = address_set.counts(db)
    return Counts(
        events=census["all"],
        with_err=census["failed"],
        confirmed=census["confirmed"],
        finalized=census["finalized"],
        error=census["error"],
        missing=census["missing"],
        reverted=census["reverted"],
        unsealed=census["confirmed"] + census["missing"],
        suspects=db.value("SELECT count(*) FROM suspects"),
        gaps=db.value("SELECT count(*) FROM gaps"),
        gaps_open=db.value("SELECT count(*) FROM gaps WHERE closed_at IS NULL"),
        blind_window_ms=db.value(
            "SELECT coalesce(sum(max(closed_at - opened_at, 0)), 0) FROM gaps"
        ),
        backfilled=census["backfill"] + census["repair"],
        waiting=waiting,
        payload_pending=census["payload owed"] + waiting,
        payload_unavailable=census["payload unavailable"],
        payload_invalid=census["payload invalid"],
        accounts_held=held,
        accounts_missing=owed,
        accounts_unreachable=census["all"] - held - owed,
        owners_held=owners,
        owners_missing=held - owners,
        account_data_held=account_data,
        account_data_missing=held - account_data,
        max_seq=db.counter("seq"),
        max_position=db.counter("position"),
        max_reorg_id=db.counter("reorg_id"),
        min_slot=db.value("SELECT min(slot) FROM events"),
        max_slot=db.value("SELECT max(slot) FROM events"),
        origin_slot=db.fact("origin_slot"),
        finalized_slot=db.fact("finalized_slot"),
        complete_through_slot=db.fact("complete_through_slot"),
        pruned_through_seq=db.fact("pruned_events") or 0,
        watched_addresses=watched.addresses,
        watched_wallets=watched.wallets,
        watched_token_accounts=watched.token_accounts,
        histories_owed=watched.histories_owed,
    )


def _signature_at_end(db: Database, direction: str) -> str | None:
    signature: str | None = db.value(
        f"""SELECT signature FROM events INDEXED BY events_by_slot WHERE reorg_id = 0
            ORDER BY slot {direction}, coalesce(tx_index, listed_rank, seq) {direction} LIMIT 1"""
    )
    return signature


def _open_gaps(db: Database) -> list[OpenGap]:
    return db.rows_as(
        OpenGap,
        f"""SELECT {", ".join(OpenGap.__struct_fields__)} FROM gaps
            WHERE closed_at IS NULL ORDER BY id LIMIT ?""",
        OPEN_GAPS_SHOWN,
    )


def _calls(db: Database, endpoint: str | None = None) -> dict[str, int]:
    calls: Counter[str] = Counter()
    for name, count in db.rows("SELECT name, value FROM counters WHERE name GLOB 'calls.*'"):
        called, _, method = name.removeprefix("calls.").rpartition(".")
        if endpoint in (None, called):
            calls[method] += count
    return dict(calls)


def _endpoints(db: Database, seen: snapshot.Snapshot) -> list[dict[str, Any]]:
    described = []
    for endpoint in seen.endpoints:
        streams = [
            {**msgspec.to_builtins(stream), "missed": db.counter(f"missed.{stream.name}")}
            for stream in seen.streams
            if stream.endpoint == endpoint.name
        ]
        missed = min((stream["missed"] for stream in streams), default=0)
        described.append(
            {
                **msgspec.to_builtins(endpoint),
                "streams": streams,
                "socket_missed": missed,
                "calls_by_method": _calls(db, endpoint.name),
            }
        )
    return described
