"""Whose envelopes are fetched: every event's if asked, else those that someone is waiting for."""

from reeflog.journal import addresses, debts
from reeflog.journal.webhooks import deliveries
from reeflog.messages.hydrate import Wanted
from reeflog.pipeline.hydrate.delay import Delay
from reeflog.runtime.planner import Context

GRPC_GRACE_MS = 3000  # A socket's event gets this long for its gRPC copy to bring the envelope.


class Envelopes:
    """Each method that takes the time and a limit is one queue of the hydrators."""

    def __init__(self, context: Context) -> None:
        self.delay = Delay(context.clock)
        self._context = context
        has_grpc = any(endpoint.grpc for endpoint in context.settings.endpoints)
        self._grace_ms = GRPC_GRACE_MS if has_grpc else 0
        self._seq_at_start = context.db.counter("seq")
        self._wallets_from_slot = 0  # No wallet's event below this is owed its envelope.
        self._address_set = (-1, -1)

    def live(self, now_ms: int, limit: int) -> list[Wanted]:
        db, seen_by_ms = self._context.db, self._ripe(now_ms)
        if self._context.settings.wants_envelopes:
            return debts.envelopes(db, now_ms, limit, seen_by_ms, after_seq=self._seq_at_start)
        owed = self._of_wallets(now_ms, limit, seen_by_ms)
        for target in sorted(self._context.envelope_targets):
            if at := deliveries.cursor(db, target, "event"):
                owed += debts.envelopes_ahead(db, at.channel, at.id, now_ms, limit, seen_by_ms)
        return owed

    def older(self, now_ms: int, limit: int) -> list[Wanted]:
        return debts.envelopes(self._context.db, now_ms, limit, through_seq=self._seq_at_start)

    def _ripe(self, now_ms: int) -> int:
        """The newest arrival that is worth a call."""
        wait_ms = max(self._grace_ms, self.delay.ms)
        return now_ms - wait_ms if wait_ms and not self._context.last_round else debts.FOREVER

    def _of_wallets(self, now_ms: int, limit: int, seen_by_ms: int) -> list[Wanted]:
        """The block audit brings them at no cost, and may have too many wallets to go round."""
        db = self._context.db
        watched = addresses.counts(db)
        if not watched.wallets or db.audit() != "index":
            return []
        if (now := (addresses.version(db), watched.histories_owed)) != self._address_set:
            self._address_set, self._wallets_from_slot = now, 0
        first = debts.first_wallet_slot(db, self._wallets_from_slot)
        unsettled = (db.fact("complete_through_slot") or 0) + 1
        self._wallets_from_slot = min(first or unsettled, unsettled)
        return [] if first is None else debts.of_wallets(db, first, now_ms, limit, seen_by_ms)
