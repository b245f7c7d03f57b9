"""`hydrate`: one pass over the content that is owed."""

from collections import Counter, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from reeflog.base.errors import Refused
from reeflog.base.settings import Settings
from reeflog.journal import debts
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.hydrate import (
    ACCOUNTS_PER_CALL,
    Enrich,
    Enriched,
    Enrichment,
    Fetched,
    GiveUp,
    Hydrate,
    RetryUnavailable,
    Wanted,
    next_hydration,
    pool,
)
from reeflog.pipeline.session import Session, Tries
from reeflog.solana.failures import RpcError

EVENTS_PER_COMMIT = 50
EVENTS_POOLED_MAX = 1000
ADDRESSES_POOLED_MAX = 2000
KEYS_FAILED_IN_A_ROW_MAX = 3

NOT_REQUESTED = {"requested": False}


class Wants(NamedTuple):
    limit: int = 500
    accounts: bool = False
    owners: bool = False
    account_data: bool = False
    owners_batch: int = ACCOUNTS_PER_CALL
    account_data_batch: int = ACCOUNTS_PER_CALL
    retry: bool = False
    give_up: int | None = None


def hydrate(db_path: str, settings: Settings, wants: Wants) -> dict[str, Any]:
    with Session(db_path, settings, "hydrate") as session:
        db = session.db
        if wants.give_up is not None and not debts.owes_content(db, wants.give_up):
            raise Refused(f"--give-up {wants.give_up}: no event with that seq is owed any content")
        if wants.retry:
            session.commit(RetryUnavailable())
        if wants.give_up is not None:
            session.commit(GiveUp(wants.give_up))
        run = _Run(session, wants.limit)
        report = run.payloads()
        stages = {"accounts": NOT_REQUESTED, "owners": NOT_REQUESTED, "account_data": NOT_REQUESTED}
        if wants.accounts or wants.owners or wants.account_data:
            envelopes = run.envelopes()
            if wants.accounts or envelopes["considered"]:
                stages["accounts"] = envelopes
        if wants.owners:
            stages["owners"] = run.enrichments("owners", wants.owners_batch)
        if wants.account_data:
            stages["account_data"] = run.enrichments("account_data", wants.account_data_batch)
    errors = (part.get("error") for part in (report, *stages.values()))
    error = next(filter(None, errors), None)
    return {**report, **stages, "complete": error is None, "error": error}


class _Run:
    """What arrives while it runs is left to the daemon, or it could never be complete."""

    def __init__(self, session: Session, limit: int) -> None:
        self._session = session
        self._db = session.db
        self._limit = limit
        self._through_seq = self._db.counter("seq")
        self._failure: str | None = None  # Once the endpoints have failed, no more is asked.
        self._last_miss: str | None = None

    def payloads(self) -> dict[str, Any]:
        db, everywhere = self._db, Span(0, LAST_SLOT)
        owed = debts.payloads(db, debts.FOREVER, self._limit)
        owed += debts.waiting(db, debts.FOREVER, self._limit - len(owed), everywhere)
        tally = self._fetch(owed)
        self._through_seq += tally["appended"]
        done = {"hydrated": tally["hydrated"]}
        done |= {state: tally[f"fetch_{state}"] for state in ("unavailable", "invalid")}
        left = debts.count(db, "payloads", self._through_seq)
        return {
            **done,
            "considered": len(owed),
            "failed": len(owed) - sum(done.values()),
            "pending_left": left,
            "error": self._error(left, "payloads"),
        }

    def envelopes(self) -> dict[str, Any]:
        owed = debts.envelopes(self._db, debts.FOREVER, self._limit)
        return self._stage("envelopes", lambda: (len(owed), self._fetch(owed)["hydrated"]))

    def enrichments(self, what: Enrichment, per_call: int) -> dict[str, Any]:
        return self._stage(what, lambda: self._enrich(what, per_call))

    def _stage(self, debt: debts.Content, work: Callable[[], tuple[int, int]]) -> dict[str, Any]:
        calls = self._session.calls
        methods = ("getTransaction", "getBlock", "getMultipleAccounts")
        calls_before = sum(calls[method] for method in methods)
        considered, stored = work()
        left = debts.count(self._db, debt, self._through_seq)
        error = self._error(left, debt)
        return {
            "requested": True,
            "complete": error is None,
            "considered": considered,
            "stored": stored,
            "left": left,
            "error": error,
            "rpc_calls": sum(calls[method] for method in methods) - calls_before,
        }

    def _error(self, left: int, debt: str) -> str | None:
        if not left:
            return None
        why = self._failure or self._last_miss or "run it again, or raise --limit"
        return f"{left} {debt} still owed: {why}"

    def _fetch(self, owed: list[Wanted]) -> Counter[str]:
        tally: Counter[str] = Counter()
        queue, uncommitted = deque(owed), Fetched([], [])
        failed_in_a_row = 0
        while queue and self._failure is None:
            try:
                endpoints = self._session.connect()
            except RpcError as error:
                self._failure = str(error)
                break
            size = endpoints.best()[0].endpoint.batch
            threshold = self._session.settings.block_threshold
            task = next_hydration(queue, size, threshold, endpoints.first_kept())
            for wanted in task.wanted:
                queue.remove(wanted)
            error_text = self._settle(task, uncommitted)
            failed_in_a_row = failed_in_a_row + 1 if error_text else 0
            if failed_in_a_row >= KEYS_FAILED_IN_A_ROW_MAX:
                self._failure = error_text
            if len(uncommitted.records) >= EVENTS_PER_COMMIT:
                tally += self._session.commit(uncommitted)
                uncommitted = Fetched([], [])
        if uncommitted.records or uncommitted.misses:
            tally += self._session.commit(uncommitted)
        return tally

    def _settle(self, task: Hydrate, into: Fetched) -> str | None:
        """Ask until each key has an answer, a null from every endpoint, or no tries left."""
        endpoints = self._session.connect()
        tries = Tries(endpoints)
        said_null: set[str] = set()
        while True:
            node = tries.next_node(said_null | endpoints.lacking(task.wanted[0].slot))
            outcome = self._session.ask(task, [node])
            fetched = outcome.result if isinstance(outcome.result, Fetched) else Fetched([], [])
            final = [miss for miss in fetched.misses if miss.state != "owed"]
            into.records.extend(fetched.records)
            into.misses.extend(final)
            answered = {record.signature for record in fetched.records} | {
                m.signature for m in final
            }
            left = [wanted for wanted in task.wanted if wanted.signature not in answered]
            if not left:
                return None
            if outcome.failure is None and not task.by_block:
                self._last_miss = fetched.misses[-1].reason
                if node.name in said_null or len(said_null) + 1 == len(endpoints.usable()):
                    return None
                said_null.add(node.name)
            elif outcome.failure:
                try:
                    tries.note(outcome.failure)
                except RpcError as error:
                    self._last_miss = str(error)
                    return str(error)
            task = Hydrate(left, first_kept=endpoints.first_kept())

    def _enrich(self, what: Enrichment, per_call: int) -> tuple[int, int]:
        considered = stored = 0
        while considered < self._limit and self._failure is None:
            room = min(self._limit - considered, EVENTS_POOLED_MAX)
            events = pool(debts.enrichments(self._db, what, room), ADDRESSES_POOLED_MAX)
            if not events:
                break
            considered += len(events)
            try:
                tries = Tries(self._session.connect())
                while events:
                    outcome = self._session.ask(Enrich(what, events, per_call), [tries.next_node()])
                    if isinstance(found := outcome.result, Enriched) and found.packed_by_seq:
                        stored += self._session.commit(found)[f"{what}_stored"]
                        events = [each for each in events if each.seq not in found.packed_by_seq]
                    elif outcome.failure:
                        tries.note(outcome.failure)
            except RpcError as error:
                self._failure = str(error)
        return considered, stored
