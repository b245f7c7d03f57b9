"""Which endpoint takes a task: the first in order of preference that is sound and has budget."""

from collections.abc import Collection, Sequence

from reeflog.base.clock import Backoff, Clock
from reeflog.base.eventlog import emit
from reeflog.base.settings import Endpoint
from reeflog.journal.proof.coverage import Span
from reeflog.messages.base import Cost
from reeflog.messages.probe import Probed
from reeflog.runtime.budget import Budget
from reeflog.runtime.holdings import Holdings
from reeflog.solana.failures import Failure, Reason
from reeflog.solana.replies import Checkpoint

LAG_SLOTS_MAX = 32
BENCH_AT_STRIKES = 2
RATE_LIMIT_WAIT_S = 1.0
REST_FORGOTTEN_S = 60.0

# These say that the endpoint lacks one thing, not that it is failing.
_ABOUT_THE_KEY = (
    Reason.HISTORY_MISSING,
    Reason.NO_BLOCK,
    Reason.ANCHOR_UNKNOWN,
    Reason.INVALID_KEY,
    Reason.UNSUPPORTED_VERSION,
    Reason.TOO_LARGE,
    Reason.TOO_MANY_KEYS,
)
# These methods name no key, so such a reason is a gateway's own error code, and is a failure.
_WITHOUT_A_KEY = ("getGenesisHash", "getSlot")


class EndpointState:
    """What is known of one endpoint. Each method rests on its own after a failure."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.name = endpoint.name
        self.budget = Budget(endpoint)
        self.tip: int | None = None  # None unless it is known to be on the journal's chain.
        self.holdings = Holdings()
        self.is_advancing = False  # Its last probe found new blocks.
        self.failed_probes = 0  # In a row.
        self.probed_at = float("-inf")
        self.first_kept = 0
        self.is_archive = False
        self.refusal: str | None = None  # While it is of another cluster.
        self.given_up = False  # By a one-shot command, which cannot try for ever.
        self.lag_slots = 0
        self.benched: str | None = None
        self.calls = 0
        self.errors = 0
        self.last_failure: Failure | None = None
        self._rests: dict[str, Backoff] = {}

    @property
    def answers(self) -> bool:
        return self.failed_probes < BENCH_AT_STRIKES

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.holdings.tops[-1] if self.holdings.tops else None

    @property
    def healthy(self) -> bool:
        return self.answers and not self.lag_slots

    def rested_at(self, cost: Cost) -> float:
        rests = (self._rests[method].until for method in cost if method in self._rests)
        return max(rests, default=float("-inf"))

    def charge(self, cost: Cost, now: float) -> None:
        self.budget.charge(cost, now)
        for method in cost:
            rest = self._rests.get(method)
            if rest and rest.strikes >= BENCH_AT_STRIKES:
                rest.until = now + rest.wait_s  # One trial at a time.

    def settle(
        self, cost: Cost, calls: Cost, failure: Failure | None, sent_at: float, now: float
    ) -> None:
        """Learn from a finished task, which was charged `cost` and made `calls`."""
        self.calls += sum(calls.values())
        self.budget.charge({m: calls.get(m, 0) - cost.get(m, 0) for m in cost | calls}, now)
        self.budget.note_unplanned(calls.keys() - cost.keys(), now)
        if failure and failure.endpoint == self.name:
            self._fail(failure, sent_at, now)
        else:
            for method, count in calls.items():
                self.budget.note_accepted(method, count, now)
        # Only a task that was sent after the failure can show that it has passed.
        for method, rest in list(self._rests.items()):
            passed = failure is None and method in cost | calls and sent_at > rest.struck_at
            if passed or now > rest.until + REST_FORGOTTEN_S:
                del self._rests[method]
        self.announce()

    def announce(self) -> None:
        failing = any(rest.strikes >= BENCH_AT_STRIKES for rest in self._rests.values())
        reason = detail = None
        if self.refusal:
            return
        if self.lag_slots:
            reason, detail = Reason.NODE_BEHIND.value, f"{self.lag_slots} slots behind another"
        elif (failing or not self.answers) and self.last_failure:
            reason, detail = self.last_failure.reason, self.last_failure.detail
        if reason and not self.benched:
            emit("endpoint.benched", endpoint=self.name, reason=reason, detail=detail)
        elif self.benched and not reason:
            emit("endpoint.restored", endpoint=self.name)
        self.benched = reason

    def _fail(self, failure: Failure, sent_at: float, now: float) -> None:
        self.errors += 1
        self.last_failure = failure
        if failure.reason == Reason.WRONG_CLUSTER:
            if not self.refusal:
                emit("endpoint.refused", endpoint=self.name, detail=failure.detail)
            if self.checkpoint and not self.refusal:  # It was in use until now.
                emit("endpoint.benched", endpoint=self.name, reason=failure.reason)
            self.tip, self.refusal, self.benched = None, failure.detail, failure.reason
        elif failure.reason == Reason.OTHER_CHAIN:
            self.tip = None
        elif failure.reason not in _ABOUT_THE_KEY or failure.method in _WITHOUT_A_KEY:
            rest = self._rests.setdefault(failure.method, Backoff())
            limited = failure.reason == Reason.RATE_LIMITED
            if sent_at > rest.struck_at:  # Tasks that failed together are one strike.
                rest.strike(now, RATE_LIMIT_WAIT_S if limited else 0)
            rest.until = max(rest.until, now + failure.retry_after_s)
            if limited:
                self.budget.note_refused(failure.method, rest.until - now, now)


class Endpoints:
    def __init__(self, endpoints: Sequence[Endpoint], clock: Clock) -> None:
        self.nodes = [EndpointState(endpoint) for endpoint in endpoints]
        self.budget_frees_at: float | None = None  # The soonest that a refused task could go.
        self.rest_ends_at: float | None = None  # The same, for one that waits out a failure.
        self.revision = 0  # Rises with all that is learned of their tips and their blocks.
        self._clock = clock

    def usable(self) -> list[EndpointState]:
        return [node for node in self.nodes if node.tip is not None and not node.given_up]

    def best(
        self, avoid: Collection[str] = (), among: Collection[EndpointState] | None = None
    ) -> list[EndpointState]:
        """The healthy ones that are not to be avoided; failing that, whatever there is."""
        usable = [node for node in self.usable() if among is None or node in among]
        wanted = [node for node in usable if node.name not in avoid] or usable
        return [node for node in wanted if node.healthy] or wanted

    def tip(self) -> int | None:
        return next((node.tip for node in self.best()), None)

    def holders(self, span: Span) -> list[EndpointState]:
        return [node for node in self.usable() if node.holdings.holds(span)]

    def choose(
        self,
        cost: Cost,
        avoid: Collection[str] = (),
        turn: int = 0,
        among: Collection[EndpointState] | None = None,
    ) -> EndpointState | None:
        """`turn` moves the preference along, so that a retry asks someone else."""
        nodes = self.best(avoid, among)
        start = turn % len(nodes) if nodes else 0
        return next((n for n in (*nodes[start:], *nodes[:start]) if self.admits(n, cost)), None)

    def admits(self, node: EndpointState, cost: Cost, overdraft_s: float = 0) -> bool:
        now = self._clock.now()
        if node.given_up or self.is_resting(node.rested_at(cost)):
            return False
        ready_at = node.budget.ready_at(cost) - overdraft_s
        if ready_at > now:
            self.budget_frees_at = min(ready_at, self.budget_frees_at or ready_at)
        return ready_at <= now

    def forget_waits(self) -> None:
        self.budget_frees_at = self.rest_ends_at = None

    def is_resting(self, until: float) -> bool:
        if resting := until > self._clock.now():
            self.rest_ends_at = min(until, self.rest_ends_at or until)
        return resting

    def lacking(self, slot: int) -> set[str]:
        return {node.name for node in self.nodes if node.first_kept > slot}

    def first_kept(self) -> int:
        """Below this no endpoint keeps anything. An archive that seems pruned is only down."""
        kept = (0 if n.is_archive else n.first_kept for n in self.nodes if not n.refusal)
        return min(kept, default=0)

    def note_probe(self, node: EndpointState, probed: Probed) -> None:
        assert probed.top
        self.revision += 1
        node.is_advancing = node.checkpoint is None or probed.top.slot > node.checkpoint.slot
        if probed.undone_from is not None:
            for each in self.nodes:  # Any other may still be on the chain that was undone.
                each.tip = None
        node.holdings.add_top(probed.top, probed.unbroken_from)
        node.tip, node.probed_at = probed.finalized_slot, self._clock.now()
        node.refusal, node.failed_probes = None, 0
        if probed.first_kept is not None:
            node.first_kept = probed.first_kept
            node.is_archive |= probed.first_kept == 0
        self.note_lag(node)

    def note_lag(self, node: EndpointState) -> None:
        """Call while its tip is fresh. An older one would only seem to be behind."""
        others = [n.tip or 0 for n in self.usable() if n is not node and n.answers]
        behind = max(others, default=0) - (node.tip or 0)
        node.lag_slots = behind if behind > LAG_SLOTS_MAX else 0
        node.announce()

    def refusal(self) -> str | None:
        """Why nothing can run, if no endpoint has ever been of the journal's cluster."""
        if not all(node.refusal and not node.checkpoint for node in self.nodes):
            return None
        first = self.nodes[0]
        return (
            f"endpoint {first.name} is of another cluster: {first.refusal}; "
            "give --rpc a node of the journal's cluster, or use another --db"
        )
