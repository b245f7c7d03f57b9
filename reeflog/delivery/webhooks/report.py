"""The `webhook` commands and their reports. Those that write do so through the daemon, if any."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from reeflog.base import urls
from reeflog.base.errors import Refused
from reeflog.base.text import quote
from reeflog.delivery.webhooks.config import TARGETS_MAX, enrolment
from reeflog.delivery.webhooks.protocol import BUSY
from reeflog.delivery.webhooks.sender import Busy, GoOn, Progress, WebhookSender
from reeflog.journal.database import Database
from reeflog.journal.reader import rows_after
from reeflog.journal.webhooks import deliveries
from reeflog.journal.webhooks.deliveries import Letter, Standing
from reeflog.journal.webhooks.receipts import start_after
from reeflog.messages.webhooks import KINDS, Forget, Target
from reeflog.messages.wire import Result
from reeflog.runtime.client import JournalClient, commit_to
from reeflog.solana.failures import Failure

TURN_WAIT_S = 10.0

Conclusion = tuple[Struct, str | None]  # A report, and what is left undone.
RowT = TypeVar("RowT")


class StatusReport(Struct):
    dead_letters_pending: int
    orphaned_dead_letters: int
    orphaned_targets: list[str]
    targets: list[Standing]


class TargetLetters(Struct):
    target: str
    in_config: bool
    pending: int
    listed: int
    truncated: bool
    dead_letters: list[Letter]


class LettersReport(Struct):
    pending_total: int
    orphaned_pending: int
    targets: list[TargetLetters]


class TargetPush(Struct):
    target: str
    delivered: int
    reorg_delivered: int
    failed: int
    dead_lettered: int
    blocked: bool
    blocked_seq: int | None
    blocked_reorg_id: int | None
    truncated: bool
    remaining_behind_cursor: int
    error: str | None
    next_seq: int
    next_reorg_id: int


class PushReport(Struct):
    blocked_targets: int
    dead_letters_pending: int
    targets: list[TargetPush]


class TargetReplay(Struct):
    target: str
    replayed: int
    failed: int
    pending_before: int
    remaining_pending: int
    truncated: bool
    error: str | None


class ReplayReport(Struct):
    replayed: int
    failed: int
    pending_before: int
    remaining_pending: int
    truncated: bool
    unreachable_orphans: int
    targets: list[TargetReplay]


class ForgetReport(Struct):
    forgotten: str
    pending_events: int
    pending_retractions: int
    dead_letters: int


def status(db: Database, targets: list[Target]) -> Conclusion:
    known, rows = _standings(db), []
    for target in targets:
        standing, held = known.pop(target.id, None) or _unstarted(db, target), _hold(db, target)
        rows.append(replace(standing, held=held and held[1]))
    orphaned = sum(each.dead_letters for each in known.values())
    pending = orphaned + sum(row.dead_letters for row in rows)
    errors = _named((row.target, why) for row in rows for why in (row.last_error, row.reorg_error))
    return StatusReport(pending, orphaned, list(known), rows), _what_is_left(errors, pending)


def dead_letters(db: Database, targets: list[Target], only: str | None, limit: int) -> Conclusion:
    rows = []
    for name in _with_letters(db, targets, only):
        pending, letters = deliveries.letters_pending(db, name), deliveries.letters(db, name, limit)
        in_config = any(target.id == name for target in targets)
        rows.append(TargetLetters(name, in_config, pending, len(letters), pending > limit, letters))
    orphaned = sum(row.pending for row in rows if not row.in_config)
    return LettersReport(sum(row.pending for row in rows), orphaned, rows), None


def push(db: Database, targets: list[Target], limit: int) -> Conclusion:
    rows = _for_each(db, targets, partial(_push, limit))
    letters = sum(each.dead_letters for each in deliveries.overview(db))
    errors = _named((row.target, row.error) for row in rows)
    return PushReport(len(errors), letters, rows), _what_is_left(errors, letters)


def replay(db: Database, targets: list[Target], only: str | None, limit: int) -> Conclusion:
    names = _with_letters(db, targets, only)
    orphans = set(names) - {target.id for target in targets}
    rows = _for_each(db, [each for each in targets if each.id in names], partial(_replay, limit))
    orphaned = sum(deliveries.letters_pending(db, name) for name in orphans)
    report = ReplayReport(
        replayed=sum(row.replayed for row in rows),
        failed=sum(row.failed for row in rows),
        pending_before=sum(row.pending_before for row in rows) + orphaned,
        remaining_pending=sum(row.remaining_pending for row in rows) + orphaned,
        truncated=any(row.truncated for row in rows),
        unreachable_orphans=orphaned,
        targets=rows,
    )
    errors = _named((row.target, row.error) for row in rows)
    if orphaned:
        errors.append(f"{orphaned} letter(s) are for targets that left the config; put them back")
    return report, _what_is_left(errors, report.remaining_pending)


def forget(db: Database, targets: list[Target], name: str) -> Conclusion:
    if any(target.id == name for target in targets):
        raise Refused(f"--target {quote(name)} is still in the config; take it out first")
    known = _standings(db)
    lost = known[_require_known(name, list(known))]
    commit_to(db.path, Forget(name))
    report = ForgetReport(name, lost.pending_events, lost.pending_retractions, lost.dead_letters)
    return report, None


def _for_each(
    db: Database, targets: list[Target], work: Callable[[WebhookSender, GoOn], RowT]
) -> list[RowT]:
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


def _push(limit: int, sender: WebhookSender, go_on: GoOn) -> TargetPush:
    try:
        with sender.turn(TURN_WAIT_S):
            reorgs, events = (sender.push(kind, limit, go_on) for kind in KINDS)
    except Busy as busy:
        reorgs, events = Progress(), Progress(failure=Failure(BUSY, str(busy)))
    now = _standings(sender.db)[sender.target.id]
    errors = [done.failure.detail for done in (events, reorgs) if done.failure]
    if not events.failure and (held := _hold(sender.db, sender.target)):
        events.stopped_at = held[0]
        errors.append(held[1])
    return TargetPush(
        target=now.target,
        delivered=events.delivered,
        reorg_delivered=reorgs.delivered,
        failed=events.failed + reorgs.failed,
        dead_lettered=events.dead_lettered,
        blocked=bool(errors),
        blocked_seq=events.stopped_at,
        blocked_reorg_id=reorgs.stopped_at,
        truncated=any(
            done.delivered + done.dead_lettered >= limit and pending > 0
            for done, pending in ((events, now.pending_events), (reorgs, now.pending_retractions))
        ),
        remaining_behind_cursor=now.pending_events + now.pending_retractions,
        error="; ".join(errors) or None,
        next_seq=now.next_seq,
        next_reorg_id=now.next_reorg_id,
    )


def _replay(limit: int, sender: WebhookSender, go_on: GoOn) -> TargetReplay:
    name = sender.target.id
    before, done = deliveries.letters_pending(sender.db, name), Progress()
    try:
        if before:
            with sender.turn(TURN_WAIT_S):
                done = sender.replay(limit, go_on)
    except Busy as busy:
        done.failure = Failure(BUSY, str(busy))
    remaining = deliveries.letters_pending(sender.db, name)
    truncated = done.delivered + done.failed >= limit and remaining > done.failed
    error = done.failure.detail if done.failure else None
    return TargetReplay(name, done.delivered, done.failed, before, remaining, truncated, error)


def _standings(db: Database) -> dict[str, Standing]:
    return {each.target: each for each in deliveries.overview(db)}


def _with_letters(db: Database, targets: list[Target], only: str | None) -> list[str]:
    """The ids that a `dlq` command is about: the config's, and then orphans with letters."""
    configured = [target.id for target in targets]
    orphans = [each for each in deliveries.overview(db) if each.target not in configured]
    if only is None:
        return configured + [each.target for each in orphans if each.dead_letters]
    return [_require_known(only, configured + [each.target for each in orphans])]


def _require_known(name: str, known: list[str]) -> str:
    if name not in known:
        ids = ", ".join(map(quote, known)) or "none"
        raise Refused(f"--target {quote(urls.mask(name))} is not a known id; the ids are {ids}")
    return name


def _hold(db: Database, target: Target) -> tuple[int, str] | None:
    at = deliveries.cursor(db, target.id, "event")
    return deliveries.hold(db, at, target.needs_envelope) if at else None


def _named(errors: Iterable[tuple[str, str | None]]) -> list[str]:
    return [f"target {quote(target)}: {error}" for target, error in errors if error]


def _what_is_left(errors: list[str], letters: int) -> str | None:
    advice = [f"{letters} dead letter(s); see `reeflog webhook dlq list`"] if letters else []
    return "; ".join(errors + advice) or None


def _unstarted(db: Database, target: Target) -> Standing:
    """Where a target would stand if it were enrolled now."""
    events = start_after(db, target.channel, target.start)
    reorgs = start_after(db, "reorgs", target.start)
    return Standing(
        target.id,
        urls.redact(target.url),
        target.channel,
        next_seq=events,
        next_reorg_id=reorgs,
        pending_events=rows_after(db, target.channel, events),
        pending_retractions=rows_after(db, "reorgs", reorgs),
    )
