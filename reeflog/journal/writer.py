"""The one writer. Every change to a journal is a result applied here."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from reeflog.base.eventlog import emit
from reeflog.journal import addresses, retention, retries, signatures
from reeflog.journal.change import Change, Listener
from reeflog.journal.database import open_to_write, storage_errors
from reeflog.journal.events import notifications, payloads, recent
from reeflog.journal.proof import (
    backfills,
    balances,
    blocks,
    breaks,
    checkpoints,
    gaps,
    listings,
    mending,
    settling,
    times,
    token_accounts,
    verdicts,
)
from reeflog.journal.webhooks import receipts
from reeflog.messages import (
    audit,
    commands,
    history,
    hydrate,
    ingest,
    probe,
    reorg,
    seal,
    wallets,
    webhooks,
    wire,
)
from reeflog.messages.balances import (
    AcceptBreaks,
    AccountListed,
    FollowBalances,
    Narrowed,
    NoteBalance,
    ReadBreaks,
)
from reeflog.messages.base import ProofResult, RetryNow
from reeflog.messages.blocks import Scanned
from reeflog.messages.signatures import IndexSignatures


def _note(change: Change, note: commands.Note) -> None:
    change.db.set_fact(note.name, note.value)


APPLY: dict[type, Callable[[Change, Any], None]] = {
    ingest.Notified: notifications.apply,
    probe.Probed: checkpoints.probed,
    probe.Mend: mending.mend,
    commands.Watch: addresses.watch,
    commands.Unwatch: addresses.unwatch,
    commands.UseAudit: addresses.use_audit,
    wallets.LookedUp: token_accounts.looked_up,
    wallets.AccountsKnown: token_accounts.known,
    audit.Listed: listings.apply,
    audit.ListingChunk: listings.seal_ahead,
    audit.Surveyed: lambda *_: None,  # It is about an endpoint, and is kept in memory.
    audit.Ordered: settling.order,
    Scanned: blocks.apply,
    history.AskHistory: backfills.ask,
    history.AskHistorySince: backfills.ask_since,
    history.Dated: backfills.dated,
    history.TimeRead: times.read,
    history.PutOff: backfills.put_off,
    history.ReviewHistory: backfills.review,
    hydrate.Fetched: payloads.apply,
    hydrate.Enriched: payloads.enrich,
    hydrate.RetryUnavailable: payloads.retry_unavailable,
    hydrate.GiveUp: payloads.give_up,
    seal.Checked: verdicts.checked,
    reorg.Stands: verdicts.stands,
    reorg.Falls: verdicts.falls,
    reorg.Denied: verdicts.denied,
    reorg.Judged: verdicts.judged,
    reorg.Undecided: verdicts.undecided,
    ingest.StreamsDown: gaps.streams_down,
    ingest.StreamsUp: gaps.streams_up,
    audit.Unreachable: gaps.unreachable,
    commands.Prune: retention.prune,
    commands.Bookmark: retention.bookmark,
    commands.Note: _note,
    RetryNow: retries.retry_now,
    FollowBalances: balances.follow,
    NoteBalance: balances.note,
    AccountListed: lambda *_: None,  # Its planner draws the conclusion.
    Narrowed: breaks.narrowed,
    ReadBreaks: breaks.read,
    AcceptBreaks: breaks.accept,
    IndexSignatures: signatures.extend,
    webhooks.Enrol: receipts.enrol,
    webhooks.Forget: receipts.forget,
    webhooks.Freeze: receipts.freeze,
    webhooks.Delivered: receipts.delivered,
    webhooks.Bounced: receipts.bounced,
    webhooks.Replayed: receipts.replayed,
}


class Writer:
    """The caller holds the writer lock for as long as this is open."""

    def __init__(self, path: str) -> None:
        self.db = open_to_write(path)
        self.listeners: dict[str, Listener] = {}
        self.pending: Counter[str] = Counter()  # Counts that ride along with the next commit.
        self.has_more_to_settle = True
        with storage_errors(path):
            recent.rebuild(self.db)

    def commit(self, groups: Sequence[Sequence[wire.Result]], now_ms: int) -> list[Counter[str]]:
        """Apply everything in one transaction, and return what each group of results changed.

        When this returns, it is all on disk. When it raises, none of it is. While there is more to
        settle, a commit of nothing takes the next step.
        """
        changes = [Change(self.db, now_ms, self.listeners) for _ in groups]
        upkeep = Change(self.db, now_ms, self.listeners, self.pending.copy())
        with storage_errors(self.db.path), self.db:
            for change, group in zip(changes, groups, strict=True):
                for result in group:
                    APPLY[type(result)](change, result)
                upkeep.tally.update(change.tally)
            more = self.has_more_to_settle
            results = [each for group in groups for each in group]
            if (more and not results) or any(isinstance(each, ProofResult) for each in results):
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
