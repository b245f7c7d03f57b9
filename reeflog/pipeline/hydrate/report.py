"""`hydrate`: one pass over the content that is owed."""

from collections import Counter
from typing import NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from reeflog.base.errors import Refused
from reeflog.base.settings import Settings
from reeflog.journal import debts
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.base import RetryNow
from reeflog.messages.hydrate import (
    ACCOUNTS_PER_CALL,
    Enrichment,
    Fetched,
    GiveUp,
    Miss,
    RetryUnavailable,
    Wanted,
)
from reeflog.pipeline.hydrate.plan import WRITE_OFF_AT_ATTEMPTS, EnrichPlanner, HydratePlanner, Owed
from reeflog.pipeline.hydrate.work import JOBS
from reeflog.pipeline.once import SAMPLE_SIZE, Once
from reeflog.runtime.planner import Planner
from reeflog.solana.failures import RpcError


class Wants(NamedTuple):
    limit: int = 500
    accounts: bool = False
    owners: bool = False
    account_data: bool = False
    owners_batch: int = ACCOUNTS_PER_CALL
    account_data_batch: int = ACCOUNTS_PER_CALL
    retry: bool = False
    give_up: int | None = None


class NotRequested(msgspec.Struct, frozen=True):
    requested: bool = False


class Part(msgspec.Struct):
    error: str | None
    complete: bool
    considered: int
    stored: int
    left: int
    rpc_calls: int
    requested: bool = True


class Fetching(Part):
    unavailable_sample: list[str] = []
    invalid_sample: list[str] = []


class HydrateReport(msgspec.Struct):
    error: str | None
    complete: bool
    considered: int
    hydrated: int
    unavailable: int
    invalid: int
    failed: int
    pending_left: int
    unavailable_sample: list[str] = []
    invalid_sample: list[str] = []
    accounts: Part | NotRequested = NotRequested()
    owners: Part | NotRequested = NotRequested()
    account_data: Part | NotRequested = NotRequested()


def hydrate(settings: Settings, wants: Wants) -> HydrateReport:
    wants = wants._replace(
        owners=wants.owners and wants.owners_batch > 0,
        account_data=wants.account_data and wants.account_data_batch > 0,
    )
    with Once(settings, "hydrate") as once:
        db = once.db
        if wants.give_up is not None and not debts.owes_content(db, wants.give_up):
            raise Refused(f"--give-up {wants.give_up}: no event with that seq is owed any content")
        if wants.retry:
            once.commit(RetryUnavailable())
        if wants.give_up is not None:
            once.commit(GiveUp(wants.give_up))

        def payloads(now_ms: int, limit: int) -> list[Wanted]:
            owed = debts.payloads(db, now_ms, limit)
            return owed + debts.waiting(db, now_ms, limit - len(owed), Span(0, LAST_SLOT))

        run = _Run(once, wants.limit)
        parts: dict[str, Part] = {}
        first = run.fetch("payloads", payloads)
        unavailable, invalid = run.tally["fetch_unavailable"], run.tally["fetch_invalid"]
        if wants.accounts or wants.owners or wants.account_data:
            envelopes = run.fetch("envelopes", lambda now, limit: debts.envelopes(db, now, limit))
            if wants.accounts or envelopes.considered:
                parts["accounts"] = envelopes
        if wants.owners:
            parts["owners"] = run.enrich("owners", wants.owners_batch)
        if wants.account_data:
            parts["account_data"] = run.enrich("account_data", wants.account_data_batch)
    error = next((part.error for part in (first, *parts.values()) if part.error), None)
    failed = first.considered - first.stored - unavailable - invalid
    counts = (first.considered, first.stored, unavailable, invalid, failed, first.left)
    samples = (first.unavailable_sample, first.invalid_sample)
    return replace(HydrateReport(error, error is None, *counts, *samples), **parts)


class _Run:
    """What arrives while it runs is left to the daemon, or it could never be complete."""

    def __init__(self, once: Once, limit: int) -> None:
        self.tally: Counter[str] = Counter()
        self._misses: list[Miss] = []
        self._once = once
        self._limit = limit
        self._through_seq = once.db.counter("seq")
        self._why = "run it again, or raise --limit"

    def fetch(self, debt: debts.Content, owed: Owed) -> Fetching:
        chosen = {wanted.signature for wanted in owed(debts.FOREVER, self._limit)}

        def due(now_ms: int = debts.FOREVER, _: int = 0) -> list[Wanted]:
            return [wanted for wanted in owed(now_ms, self._limit) if wanted.signature in chosen]

        self.tally, self._misses = Counter(), []
        # As many tries as the daemon makes before it writes a row off, without the waits.
        for _ in range(max(WRITE_OFF_AT_ATTEMPTS + 1, len(self._once.endpoints.nodes))):
            if due():
                self._once.commit(RetryNow())
                self._run(HydratePlanner(self._once.context, set(), due, background=False))
        return Fetching(
            **asdict(self._part(debt, len(chosen), self.tally["hydrated"])),
            unavailable_sample=self._sample("unavailable"),
            invalid_sample=self._sample("invalid"),
        )

    def enrich(self, what: Enrichment, per_call: int) -> Part:
        self.tally = Counter()
        if considered := min(debts.count(self._once.db, what, self._through_seq), self._limit):
            self._run(EnrichPlanner(self._once.context, what, per_call, considered))
        return self._part(what, considered, self.tally[f"{what}_stored"])

    def _run(self, planner: Planner) -> None:
        try:
            for done in self._once.run([planner], JOBS):
                self.tally.update(done.tally, calls=sum(done.planned.task.cost().values()))
                self._through_seq += done.tally["appended"]
                if isinstance(fetched := done.outcome.result, Fetched) and fetched.misses:
                    self._why = fetched.misses[-1].reason
                    self._misses += fetched.misses
        except RpcError as error:
            self._why = str(error)

    def _sample(self, state: str) -> list[str]:
        return [miss.signature for miss in self._misses if miss.state == state][:SAMPLE_SIZE]

    def _part(self, debt: debts.Content, considered: int, stored: int) -> Part:
        left = debts.count(self._once.db, debt, self._through_seq)
        error = f"{left} {debt} still owed: {self._why}" if left else None
        return Part(error, error is None, considered, stored, left, self.tally["calls"])
