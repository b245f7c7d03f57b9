"""The one writer. Every change to a journal is a finding applied here."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from reeflog.base.eventlog import emit
from reeflog.journal import retention
from reeflog.journal.change import Change, Listener
from reeflog.journal.database import open_to_write, storage_errors
from reeflog.journal.events import notifications, payloads, recent
from reeflog.journal.proof import gaps, identity, listings, settling, verdicts
from reeflog.journal.webhooks import receipts
from reeflog.messages import findings as f


def _note(change: Change, note: f.Note) -> None:
    change.db.set_fact(note.name, note.value)


APPLY: dict[type, Callable[[Change, Any], None]] = {
    f.Heard: notifications.apply,
    f.Probed: identity.probed,
    f.Watch: identity.watch,
    f.Unwatch: identity.unwatch,
    f.Listed: listings.apply,
    f.Excerpt: listings.seal_ahead,
    f.Receded: listings.receded,
    f.Ordered: settling.order,
    f.Fetched: payloads.apply,
    f.Enriched: payloads.enrich,
    f.RetryUnavailable: payloads.retry_unavailable,
    f.GiveUp: payloads.give_up,
    f.Checked: verdicts.checked,
    f.Stands: verdicts.stands,
    f.Falls: verdicts.falls,
    f.Undecided: verdicts.undecided,
    f.StreamsDown: gaps.streams_down,
    f.StreamsUp: gaps.streams_up,
    f.Unreachable: gaps.unreachable,
    f.Prune: retention.prune,
    f.Bookmark: retention.bookmark,
    f.Note: _note,
    f.Enrol: receipts.enrol,
    f.Forget: receipts.forget,
    f.Freeze: receipts.freeze,
    f.Delivered: receipts.delivered,
    f.Bounced: receipts.bounced,
    f.Replayed: receipts.replayed,
}

# Only these can let the watermark advance or a gap close, so the hot paths skip looking.
MOVES_PROOF = (f.Probed, f.Unwatch, f.Listed, f.Ordered, f.Fetched, f.Checked, f.Stands, f.Falls)


class Writer:
    """The caller holds the writer lock for as long as this is open."""

    def __init__(self, path: str) -> None:
        self.db = open_to_write(path)
        self.listeners: dict[str, Listener] = {}
        self.pending: Counter[str] = Counter()  # Counts that ride along with the next commit.
        self.has_more_to_settle = True
        with storage_errors(path):
            recent.rebuild(self.db)

    def commit(self, groups: Sequence[Sequence[f.Finding]], now_ms: int) -> list[Counter[str]]:
        """Apply everything in one transaction, and return what each group of findings changed.

        When this returns, it is all on disk. When it raises, none of it is. While there is more to
        settle, a commit of nothing takes the next step.
        """
        changes = [Change(self.db, now_ms, self.listeners) for _ in groups]
        upkeep = Change(self.db, now_ms, self.listeners, self.pending.copy())
        with storage_errors(self.db.path), self.db:
            for change, group in zip(changes, groups, strict=True):
                for finding in group:
                    APPLY[type(finding)](change, finding)
                upkeep.tally.update(change.tally)
            more = self.has_more_to_settle
            findings = [each for group in groups for each in group]
            if (more and not findings) or any(isinstance(each, MOVES_PROOF) for each in findings):
                more = settling.advance(upkeep)
                gaps.close_proven(upkeep)
            for name, amount in (+upkeep.tally).items():
                self.db.add_to_counter(name, amount)
        self.has_more_to_settle = more
        self.pending.clear()
        for change in (*changes, upkeep):
            for name, fields in change.news:
                emit(name, **fields)
        return [change.tally for change in changes]

    def close(self) -> None:
        self.db.close()
