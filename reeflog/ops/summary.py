"""The report of `start`: what a run did, and what it left undone."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from reeflog.base.settings import Settings
from reeflog.journal import debts, snapshot, status
from reeflog.journal.database import Database, storage_errors
from reeflog.journal.webhooks import deliveries
from reeflog.ops.words import plural

# The chain goes on while the last round runs, so a sound run ends this far behind it at the most.
LIVE_EDGE_SLOTS = 150


class SealPass(msgspec.Struct):
    complete: bool
    unsealed: int  # Below the live edge.


class FinalReorg(msgspec.Struct):
    skipped: bool
    complete: bool
    suspects: int


class FinalRepair(msgspec.Struct):
    skipped: bool
    complete: bool
    slots_left: int


class Hydration(msgspec.Struct):
    complete: bool
    hydrated: int
    unavailable: int
    invalid: int
    pending_left: int


class Webhook(msgspec.Struct):
    configured: bool
    delivered: int
    dead_lettered: int
    rows_owed: int


class StartReport(msgspec.Struct, kw_only=True):
    program: str | None
    seconds: int
    ws_new: int
    ws_dupes: int = 0
    backfill_new: int = 0
    disconnects: int = 0
    reconnects: int = 0
    seal_passes: int = 0
    seal_promoted: int = 0
    repair_passes: int = 0
    repair_filled: int
    reorg_passes: int = 0
    reorg_considered: int = 0
    reorg_reverted: int = 0
    reorg_incomplete: int = 0
    reorg_incomplete_passes: int = 0
    seal_pass: SealPass
    final_reorg: FinalReorg
    final_repair: FinalRepair
    hydrate: Hydration
    webhook: Webhook
    left: list[str]
    journal: status.Counts


def summarize(db: Database, settings: Settings, before: Counter[str], seconds: int) -> StartReport:
    """`before` holds the journal's counters as they were when the run began."""
    with storage_errors(db.path), db:
        done = Counter(db.counters()) - before
        counts = status.read_counts(db)
        edge = (counts.finalized_slot or 0) - LIVE_EDGE_SLOTS
        unproven = list(_unproven(db, counts, edge))
        unfetched = list(_unfetched(db, settings, counts, edge))
        unsealed = debts.count_below(db, "seals", edge)
        targets = deliveries.overview(db)
        own: dict[str, Any] = {
            "program": db.fact("program"),
            "seconds": seconds,
            "ws_new": done["ws_new"] + done["grpc_new"],
            "repair_filled": done["repair_new"],
            "seal_pass": SealPass(not unsealed, unsealed),
            "final_reorg": FinalReorg(
                not settings.reorg_every, not counts.suspects, counts.suspects
            ),
            "final_repair": FinalRepair(not settings.repair_every, not unproven, _lag(counts)),
            "hydrate": Hydration(
                not unfetched,
                done["hydrated"],
                done["fetch_unavailable"],
                done["fetch_invalid"],
                counts.payload_pending,
            ),
            "webhook": Webhook(
                settings.webhook_config is not None,
                done["webhook.delivered"],
                done["webhook.dead_lettered"],
                sum(each.pending_events + each.pending_retractions for each in targets),
            ),
            "left": unfetched + (unproven if settings.repair_every else []),
            "journal": counts,
        }
    return msgspec.convert({**done, **own}, StartReport)


def _lag(counts: status.Counts) -> int:
    return max((counts.finalized_slot or 0) - (counts.complete_through_slot or 0), 0)


def _unproven(db: Database, counts: status.Counts, edge: int) -> Iterator[str]:
    if counts.origin_slot is None:
        return  # The journal answers for no slot yet.
    seen = snapshot.read(db)
    if not seen or seen.unanswered_s or all(e.finalized_slot is None for e in seen.endpoints):
        yield "the newest slots, since no endpoint was answering"
    if (counts.complete_through_slot or 0) < edge:
        yield f"{plural(_lag(counts), 'finalized slot')} to complete"
    if counts.histories_owed:
        yield f"the history of {counts.histories_owed:,} of the addresses"


def _unfetched(db: Database, settings: Settings, counts: status.Counts, edge: int) -> Iterator[str]:
    if counts.waiting + debts.count_below(db, "payloads", counts.finalized_slot or 0):
        yield plural(counts.payload_pending, "payload")
    if settings.wants_envelopes and debts.count_below(db, "envelopes", edge):
        yield plural(counts.accounts_missing, "envelope")
    if settings.owners and debts.count_below(db, "owners", edge):
        yield f"the owners of {plural(counts.owners_missing, 'event')}"
    if settings.account_data and debts.count_below(db, "account_data", edge):
        yield f"the account data of {plural(counts.account_data_missing, 'event')}"
