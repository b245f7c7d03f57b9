"""`webhook status` and `webhook dlq list`, which only read."""

from typing import Any, NamedTuple

from msgspec.structs import asdict

from reeflog.base import urls
from reeflog.base.errors import Refused
from reeflog.base.text import quote
from reeflog.journal.database import Database
from reeflog.journal.webhooks import deliveries
from reeflog.journal.webhooks.deliveries import Standing
from reeflog.journal.webhooks.receipts import start_after
from reeflog.messages.webhooks import Target


class Report(NamedTuple):
    value: dict[str, Any]
    unfinished: str | None = None


def status(db: Database, targets: list[Target]) -> Report:
    known = {each.target: each for each in deliveries.overview(db)}
    rows = []
    for target in targets:
        held = hold_of(db, target)
        standing = known.pop(target.id, None) or _unstarted(db, target)
        rows.append({**asdict(standing), "held": held and held[1]})
    pending = sum(row["dead_letters"] for row in rows)
    orphaned = sum(each.dead_letters for each in known.values())
    errors = [
        f"target {quote(row['target'])}: {error}"
        for row in rows
        for error in (row["last_error"], row["reorg_error"])
        if error
    ]
    value = {
        "dead_letters_pending": pending + orphaned,
        "orphaned_dead_letters": orphaned,
        "orphaned_targets": list(known),
        "targets": rows,
    }
    return Report(value, what_is_left(errors, pending + orphaned))


def dead_letters(db: Database, targets: list[Target], only: str | None, limit: int) -> Report:
    configured = {target.id for target in targets}
    rows: list[dict[str, Any]] = []
    for name in with_letters(db, targets, only):
        pending = deliveries.letters_pending(db, name)
        letters = [
            {"target": name, "kind": "event", "event_id": f"{name}:event:{letter.seq}"}
            | letter._asdict()
            for letter in deliveries.letters(db, name, limit)
        ]
        rows.append(
            {
                "target": name,
                "in_config": name in configured,
                "pending": pending,
                "listed": len(letters),
                "truncated": pending > limit,
                "dead_letters": letters,
            }
        )
    return Report(
        {
            "pending_total": sum(row["pending"] for row in rows),
            "orphaned_pending": sum(row["pending"] for row in rows if not row["in_config"]),
            "targets": rows,
        }
    )


def with_letters(db: Database, targets: list[Target], only: str | None) -> list[str]:
    """The ids that a `dlq` command is about: the config's, and then orphans with letters."""
    configured = [target.id for target in targets]
    orphans = [each for each in deliveries.overview(db) if each.target not in configured]
    if only is None:
        return configured + [each.target for each in orphans if each.dead_letters]
    require_known(only, configured + [each.target for each in orphans])
    return [only]


def require_known(name: str, known: list[str]) -> None:
    if name not in known:
        ids = ", ".join(map(quote, known)) or "none"
        raise Refused(f"--target {quote(urls.mask(name))} is not a known id; the ids are {ids}")


def hold_of(db: Database, target: Target) -> tuple[int, str] | None:
    at = deliveries.cursor(db, target.id, "event")
    return deliveries.hold(db, at, target.with_accounts) if at else None


def what_is_left(errors: list[str], letters: int) -> str | None:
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
        pending_events=deliveries.rows_after(db, target.channel, events),
        pending_retractions=deliveries.rows_after(db, "reorgs", reorgs),
    )
