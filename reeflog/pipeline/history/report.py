"""`backfill`: ask for history, and then watch the daemon fetch it or fetch it here."""

import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from reeflog.base.errors import Refused
from reeflog.base.moments import Moment
from reeflog.base.settings import Settings
from reeflog.journal import addresses, debts
from reeflog.journal.locks import daemon_lock
from reeflog.journal.proof import backfills, coverage, histories, periods
from reeflog.journal.proof.backfills import Left
from reeflog.messages.audit import TIP_MARGIN_SLOTS
from reeflog.messages.base import RetryNow
from reeflog.messages.history import AskHistory
from reeflog.messages.hydrate import Fetched, Wanted
from reeflog.pipeline.addresses.edit import require_kept
from reeflog.pipeline.audit import work as audit
from reeflog.pipeline.audit.survey import SurveyPlanner
from reeflog.pipeline.history import period, work
from reeflog.pipeline.history.dates import EdgePlanner
from reeflog.pipeline.history.period import Period
from reeflog.pipeline.history.plan import HistoryPlanner
from reeflog.pipeline.hydrate import work as hydrate
from reeflog.pipeline.hydrate.plan import WRITE_OFF_AT_ATTEMPTS, HydratePlanner
from reeflog.pipeline.once import Once
from reeflog.pipeline.probe import work as probe
from reeflog.pipeline.probe.plan import ProbePlanner
from reeflog.pipeline.wallets import work as wallets
from reeflog.pipeline.wallets.plan import WalletPlanner
from reeflog.runtime.planner import Context, Planner
from reeflog.solana.failures import RpcError

JOBS = {**probe.JOBS, **audit.JOBS, **wallets.JOBS, **hydrate.JOBS, **work.JOBS}
PROBE_EVERY_S = 60
LOOK_EVERY_S = 0.2
LOOK_SHARE = 0.1  # Of the time, when there is so much to count that looking is slow.
DAEMON_IDLE_MAX_S = 60
TIP_WAIT_S = 1.0

Progress = Callable[[str, int, int], None]  # Takes what is counted, how many are done, and of what.


class BackfillReport(msgspec.Struct):
    complete: bool = False
    error: str | None = None
    first_slot: int | None = None
    last_slot: int | None = None
    events_added: int = 0
    histories_owed: int = 0
    slots_owed: int = 0
    payloads_owed: int = 0


class Request(msgspec.Struct, frozen=True):
    since: Moment
    until: Moment | None = None
    address: str | None = None  # None for every address.


def backfill(settings: Settings, request: Request, progress: Progress) -> BackfillReport:
    with Once(replace(settings, repair_every=PROBE_EVERY_S), "backfill") as once:
        try:
            wanted = find_period(once, request)
        except RpcError as error:
            return BackfillReport(error=f"nothing was asked for yet: {error}")
        for chunk in addresses.in_chunks(once.db, request.address):
            once.commit(AskHistory(chunk, wanted.first_slot, wanted.last_slot))
        return _Backfill(once, wanted, request.address, progress).run()


def find_period(once: Once, request: Request) -> Period:
    db, address = once.db, request.address
    if address and not db.watches(address):
        raise Refused(f"backfill: {db.path} does not watch {address}; `reeflog address add` it")
    if not addresses.counts(db).addresses:
        raise Refused(f"backfill: {db.path} watches nothing; `reeflog address add` an address")
    if db.fact("origin_slot") is None:
        once.connect()
    wanted = period.find(once, request.since, request.until)
    if wanted.last_slot is not None and wanted.last_slot < wanted.first_slot and not wanted.lack:
        raise Refused(f"backfill: --until {request.until} is not after --since {request.since}")
    require_kept(db, wanted.first_slot, "--since")
    return wanted


class _LookUps(WalletPlanner):
    """The live edge's look-ups are left to the daemon."""

    def __init__(self, context: Context, address: str | None) -> None:
        super().__init__(context)
        self._address = address

    def addresses(self) -> list[str]:
        db, only = self.context.db, self._address
        if only is None:
            return histories.wallets_owed(db, addresses.INDEX_AUDIT_MAX)
        return [only] if histories.is_unpaid(db, coverage.accounts_of(only)) else []


class _Backfill:
    def __init__(self, once: Once, wanted: Period, address: str | None, progress: Progress) -> None:
        self._once = once
        self._wanted = wanted
        self._address = address
        self._progress = progress
        self._span = backfills.span_of(once.db, address, wanted.first_slot, wanted.last_slot)
        self._settled_before = once.db.counter("settled_history")
        seconds = once.context.settings.seconds
        self._ends_at = float("inf") if seconds is None else time.monotonic() + seconds
        self._slots_most = 0
        self._why: str | None = None
        self._look_at = 0.0
        self._left = self._look()

    def run(self) -> BackfillReport:
        try:
            if not self._follow_daemon():
                self._work()
        except RpcError as failure:
            self._why = str(failure)
        left, wanted = self._look(), self._wanted
        error = wanted.lack
        if not left.is_nothing:
            why = left.lack or self._why or "run it again to go on"
            error = (
                f"{left.histories} histories ({left.slots} slots) and {left.payloads} payloads "
                f"are still owed: {why}"
            )
        found = (wanted.first_slot, self._span.last, self._added())
        return BackfillReport(error is None, error, *found, *left[:3])

    def _follow_daemon(self) -> bool:
        """False if there is none, or it does not get on with the work."""
        lock, moved_at = daemon_lock(self._once.db.path), time.monotonic()
        while lock.is_held() and time.monotonic() < moved_at + DAEMON_IDLE_MAX_S:
            if self._is_over() or self._left.is_stuck:
                return True
            time.sleep(max(self._look_at - time.monotonic(), 0))
            if self._left != (left := self._look()):
                self._left, moved_at = left, time.monotonic()
        return False

    def _work(self) -> None:
        """As many tries as the daemon makes before it writes a payload off, without the waits."""
        tries = 0
        while tries <= WRITE_OFF_AT_ATTEMPTS and not self._is_over():
            tip = self._once.connect()
            if tries and self._span.last > tip - TIP_MARGIN_SLOTS:  # Too near it to be proven.
                time.sleep(TIP_WAIT_S)
            self._once.commit(RetryNow())
            self._round()
            before, self._left = self._left, self._look()
            tries = tries + 1 if before == self._left else 0

    def _round(self) -> None:
        once, planners = self._once, self._planners()
        while True:
            for done in once.run(planners, JOBS):
                if isinstance(fetched := done.outcome.result, Fetched) and fetched.misses:
                    self._why = fetched.misses[-1].reason
                if time.monotonic() >= self._ends_at:
                    return
                if time.monotonic() >= self._look_at:
                    self._look()
            if not once.context.post:
                return
            once.commit(*once.context.post)
            once.context.post.clear()

    def _planners(self) -> list[Planner]:
        """Listings go first, so that payloads come oldest first and their number is known."""
        context, db, address = self._once.context, self._once.db, self._address
        survey = SurveyPlanner(context)

        def waiting(now_ms: int, limit: int) -> list[Wanted]:
            return debts.waiting(db, now_ms, limit, self._span)

        return [
            ProbePlanner(context),
            _LookUps(context, address),
            HistoryPlanner(context, survey, periods.subjects_of(db, address) if address else None),
            survey,
            HydratePlanner(context, set(), waiting, background=False),
            EdgePlanner(context),
        ]

    def _is_over(self) -> bool:
        return self._left.is_nothing or time.monotonic() >= self._ends_at

    def _added(self) -> int:
        return self._once.db.counter("settled_history") - self._settled_before

    def _look(self) -> Left:
        began_at = time.monotonic()
        left = backfills.left(self._once.db, self._span, self._address)
        self._slots_most = max(self._slots_most, left.slots)
        self._progress("slots listed", self._slots_most - left.slots, self._slots_most)
        self._progress("events fetched", self._added(), self._added() + left.payloads)
        now = time.monotonic()
        self._look_at = now + max(LOOK_EVERY_S, (now - began_at) / LOOK_SHARE)
        return left
