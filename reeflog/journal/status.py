"""The figures that `status` reports. They come from kept counts, never from a scan."""

from collections import Counter
from typing import Any

import msgspec

from reeflog.journal import snapshot
from reeflog.journal.database import Database, storage_errors
from reeflog.journal.locks import daemon_lock
from reeflog.journal.proof import coverage
from reeflog.journal.proof.coverage import LAST_SLOT, Span

OPEN_GAPS_SHOWN = 20


def counts(db: Database) -> dict[str, Any]:
    with storage_errors(db.path), db:
        census: Counter[str] = Counter()
        for source, seal, failed, payload, account, events in db.rows("SELECT * FROM census"):
            for key in ("all", source, seal, f"payload {payload}", f"account {account}"):
                census[key] += events
            census["failed"] += events * failed
        waiting, owners, account_data = db.row("SELECT * FROM sizes")
        held, owed = census["account held"], census["account owed"]
        return {
            "events": census["all"],
            "with_err": census["failed"],
            **{seal: census[seal] for seal in ("confirmed", "finalized", "error", "missing")},
            "reverted": census["reverted"],
            "unsealed": census["confirmed"] + census["missing"],
            "suspects": db.value("SELECT count(*) FROM suspects"),
            "gaps": db.value("SELECT count(*) FROM gaps"),
            "gaps_open": db.value("SELECT count(*) FROM gaps WHERE closed_at IS NULL"),
            "backfilled": census["backfill"] + census["repair"],
            "waiting": waiting,
            "payload_pending": census["payload owed"] + waiting,
            "payload_unavailable": census["payload unavailable"],
            "payload_invalid": census["payload invalid"],
            "accounts_held": held,
            "accounts_missing": owed,
            "accounts_unreachable": census["all"] - held - owed,
            "owners_held": owners,
            "owners_missing": held - owners,
            "account_data_held": account_data,
            "account_data_missing": held - account_data,
            "max_seq": db.counter("seq"),
            "max_position": db.counter("position"),
            "max_reorg_id": db.counter("reorg_id"),
            "min_slot": db.value("SELECT min(slot) FROM events"),
            "max_slot": db.value("SELECT max(slot) FROM events"),
            "origin_slot": db.fact("origin_slot"),
            "finalized_slot": db.fact("finalized_slot"),
            "complete_through_slot": db.fact("complete_through_slot"),
            "pruned_through_seq": db.fact("pruned_events") or 0,
        }


def report(db: Database) -> dict[str, Any]:
    with storage_errors(db.path), db:
        seen = snapshot.read(db)
        return {
            **counts(db),
            "db": db.path,
            "program": db.fact("program"),
            "running": daemon_lock(db.path).is_held(),
            "open_gaps": _open_gaps(db),
            "endpoints": _endpoints(db, seen) if seen else [],
            "backlog": msgspec.to_builtins(seen.backlog) if seen else None,
        }


def addresses(db: Database) -> list[dict[str, Any]]:
    with storage_errors(db.path), db:
        floors = coverage.floors(db)
        return [
            {
                "address": address,
                "origin_slot": origin,
                "proven_through_slot": None
                if origin is None
                else coverage.owed(db, address, Span(floors[address], LAST_SLOT))[0].first - 1,
            }
            for address, origin in db.rows("SELECT * FROM addresses ORDER BY address")
        ]


def _open_gaps(db: Database) -> list[dict[str, Any]]:
    keys = ("id", "cause", "first_slot", "last_slot", "opened_at", "detail")
    rows = db.rows(
        f"SELECT {', '.join(keys)} FROM gaps WHERE closed_at IS NULL ORDER BY id LIMIT ?",
        OPEN_GAPS_SHOWN,
    )
    return [dict(zip(keys, row, strict=True)) for row in rows]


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
            {**msgspec.to_builtins(endpoint), "streams": streams, "socket_missed": missed}
        )
    return described
