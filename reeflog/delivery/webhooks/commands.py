"""`webhook push`, `dlq replay` and `forget`, which write: through the daemon, if one runs."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

from reeflog.base.errors import Refused
from reeflog.base.text import quote
from reeflog.delivery.webhooks import report as reports
from reeflog.delivery.webhooks.config import TARGETS_MAX, enrolment
from reeflog.delivery.webhooks.protocol import BUSY
from reeflog.delivery.webhooks.report import Report
from reeflog.delivery.webhooks.sender import Busy, GoOn, Progress, WebhookSender
from reeflog.journal.database import Database
from reeflog.journal.webhooks import deliveries
from reeflog.messages.webhooks import KINDS, Forget, Target
from reeflog.messages.wire import Result
from reeflog.runtime.client import JournalClient
from reeflog.solana.failures import Failure

TURN_WAIT_S = 10.0

Row = dict[str, Any]


def push(db: Database, targets: list[Target], limit: int) -> Report:
    rows = _for_each(db, targets, partial(_push, limit))
    letters = sum(each.dead_letters for each in deliveries.overview(db))
    errors = [f"target {quote(row['target'])}: {row['error']}" for row in rows if row["blocked"]]
    value = {"blocked_targets": len(errors), "dead_letters_pending": letters, "targets": rows}
    return Report(value, reports.what_is_left(errors, letters))


def replay(db: Database, targets: list[Target], only: str | None, limit: int) -> Report:
    names = reports.with_letters(db, targets, only)
    orphans = set(names) - {target.id for target in targets}
    rows = _for_each(db, [each for each in targets if each.id in names], partial(_replay, limit))
    orphaned = sum(deliveries.letters_pending(db, name) for name in orphans)
    value: Row = {
        "replayed": sum(row["replayed"] for row in rows),
        "failed": sum(row["failed"] for row in rows),
        "pending_before": sum(row["pending_before"] for row in rows) + orphaned,
        "remaining_pending": sum(row["remaining_pending"] for row in rows) + orphaned,
        "truncated": any(row["truncated"] for row in rows),
        "unreachable_orphans": orphaned,
        "targets": rows,
    }
    errors = [f"target {quote(row['target'])}: {row['error']}" for row in rows if row["error"]]
    if orphaned:
        errors.append(f"{orphaned} letter(s) are for targets that left the config; put them back")
    return Report(value, reports.what_is_left(errors, value["remaining_pending"]))


def forget(db: Database, targets: list[Target], name: str) -> Report:
    if any(target.id == name for target in targets):
        raise Refused(f"--target {quote(name)} is still in the config; take it out first")
    known = {each.target: each for each in deliveries.overview(db)}
    reports.require_known(name, list(known))
    with JournalClient(db.path) as client:
        client.commit(Forget(name))
    lost = ("pending_events", "pending_retractions", "dead_letters")
    return Report({"forgotten": name, **{key: getattr(known[name], key) for key in lost}})


def _for_each(
    db: Database, targets: list[Target], work: Callable[[WebhookSender, GoOn], Row]
) -> list[Row]:
    """All targets at once, so that a slow one delays no other."""
    one_writer, interrupted = threading.Lock(), threading.Event()

    def commit(*results: Result) -> None:
        with one_writer:
            client.commit(*results)

    with ExitStack() as stack:
        client = stack.enter_context(JournalClient(db.path))
        senders = [stack.enter_context(closing(WebhookSender(db.path, t, commit))) for t in targets]
        commit(*map(enrolment, targets))
        pool = stack.enter_context(ThreadPoolExecutor(TARGETS_MAX))
        stack.callback(interrupted.set)
        return list(pool.map(lambda each: work(each, lambda _: not interrupted.is_set()), senders))


def _push(limit: int, sender: WebhookSender, go_on: GoOn) -> Row:
    target = sender.target
    try:
        with sender.turn(TURN_WAIT_S):
            reorgs, events = (sender.push(kind, limit, go_on) for kind in KINDS)
    except Busy as busy:
        reorgs, events = Progress(), Progress(failure=Failure(BUSY, str(busy)))
    [now] = (each for each in deliveries.overview(sender.db) if each.target == target.id)
    errors = [done.failure.detail for done in (events, reorgs) if done.failure]
    if not events.failure and (held := reports.hold_of(sender.db, target)):
        events.stopped_at = held[0]
        errors.append(held[1])
    remaining = now.pending_events + now.pending_retractions
    return {
        "target": target.id,
        "delivered": events.delivered,
        "reorg_delivered": reorgs.delivered,
        "failed": events.failed + reorgs.failed,
        "dead_lettered": events.dead_lettered,
        "blocked": bool(errors),
        "blocked_seq": events.stopped_at,
        "blocked_reorg_id": reorgs.stopped_at,
        "truncated": any(
            done.delivered + done.dead_lettered >= limit and pending > 0
            for done, pending in ((events, now.pending_events), (reorgs, now.pending_retractions))
        ),
        "remaining_behind_cursor": remaining,
        "error": "; ".join(errors) or None,
        "next_seq": now.next_seq,
        "next_reorg_id": now.next_reorg_id,
    }


def _replay(limit: int, sender: WebhookSender, go_on: GoOn) -> Row:
    name = sender.target.id
    before, done = deliveries.letters_pending(sender.db, name), Progress()
    try:
        if before:
            with sender.turn(TURN_WAIT_S):
                done = sender.replay(limit, go_on)
    except Busy as busy:
        done.failure = Failure(BUSY, str(busy))
    remaining = deliveries.letters_pending(sender.db, name)
    return {
        "target": name,
        "replayed": done.delivered,
        "failed": done.failed,
        "pending_before": before,
        "remaining_pending": remaining,
        "truncated": done.delivered + done.failed >= limit and remaining > done.failed,
        "error": done.failure.detail if done.failure else None,
    }
