"""`backfill --dry-run`: what a backfill would cost, from a sample. Nothing is written."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, islice, pairwise
from statistics import mean
from typing import NamedTuple, TypeVar

import msgspec

from reeflog.base.settings import Settings
from reeflog.journal import addresses
from reeflog.journal.events import recent
from reeflog.journal.locks import daemon_lock
from reeflog.journal.proof import coverage, histories, token_accounts
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.audit import PAGE_ROWS_MAX, Entry, Listed, Walk
from reeflog.messages.hydrate import Fetched, Hydrate, Wanted
from reeflog.messages.ingest import TxRecord
from reeflog.messages.wallets import LookedUp, LookUp
from reeflog.messages.wire import Outcome, Task
from reeflog.pipeline.asking import Question
from reeflog.pipeline.audit.survey import SurveyPlanner
from reeflog.pipeline.history.period import Period
from reeflog.pipeline.history.report import JOBS, Request, find_period
from reeflog.pipeline.once import Once
from reeflog.solana.failures import Failure, Reason, RpcError

ADDRESSES_SAMPLED = 10
KEYS_SAMPLED = 4  # Of a wallet and its token accounts.
PAGES_SAMPLED = 6  # Of each key, after its first.
ROWS_SAMPLED = PAGE_ROWS_MAX
PAYLOADS_SAMPLED = 24
TRIES_MAX = 3
CALLS_PER_WALK = 5  # To find an anchor, and to tie its first page to the chain.
PAGE_BYTES = 4096
ROW_BYTES = 210  # An event's row without its logs.
INDEX_BYTES = 330  # Its entries in the indexes and among the mentions.

T = TypeVar("T")


class Estimate(msgspec.Struct):
    estimated: bool = True
    error: str | None = None
    first_slot: int | None = None
    last_slot: int | None = None
    events: int | None = None
    calls: int | None = None
    seconds: int | None = None
    disk_bytes: int | None = None
    calls_per_second: float | None = None  # The budget. None if there is none.
    sampled_addresses: int = 0
    sampled_calls: int = 0


class Size(NamedTuple):
    events: float
    listing_calls: float


def estimate(settings: Settings, request: Request) -> Estimate:
    with Once(settings, "backfill", writes=False) as once:
        try:
            report = _Sample(once, find_period(once, request)).estimate(request.address)
        except RpcError as error:
            report = Estimate(error=f"there is no estimate: {error}")
        report.sampled_calls = sum(node.calls for node in once.endpoints.nodes)
        return report


def _spread(items: Sequence[T], count: int) -> list[T]:
    """As many as `count`, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * place + 1) * len(items) // (2 * count)] for place in range(count)]


def _stored_bytes(record: TxRecord) -> float:
    """A row that fits in a page is never split, so the end of each page goes unused."""
    rows = (ROW_BYTES + len(record.logs or b""), len(record.envelope or b""))
    pages = (
        1 / (PAGE_BYTES // size) if size < PAGE_BYTES else size / PAGE_BYTES
        for size in rows
        if size
    )
    return INDEX_BYTES + PAGE_BYTES * sum(pages)


class _Sample:
    def __init__(self, once: Once, wanted: Period) -> None:
        self._once = once
        self._wanted = wanted
        self._lack = wanted.lack
        self._tip = once.connect()
        self._survey = SurveyPlanner(once.context)
        self._entries: list[Entry] = []  # Those that the journal lacks.
        self._last_slot: int | None = None
        self._seconds: defaultdict[str, float] = defaultdict(float)  # By kind of task.
        self._calls: Counter[str] = Counter()

    def estimate(self, address: str | None) -> Estimate:
        once = self._once
        self._survey.want(Span(self._wanted.first_slot, self._tip))
        list(once.run([self._survey], JOBS))
        first_calls = sum(node.calls for node in once.endpoints.nodes)  # A real run makes them too.

        watched = 1 if address else addresses.counts(once.db).addresses
        stride = math.ceil(watched / ADDRESSES_SAMPLED)
        every = chain.from_iterable(addresses.in_chunks(once.db, address))
        chosen = list(islice(every, 0, None, stride))
        events, listing_calls = _scaled([self._of_address(each) for each in chosen], watched)
        records = self._payloads()
        other_calls = first_calls + listing_calls
        return Estimate(
            error=self._lack and f"this leaves out what cannot be had: {self._lack}",
            first_slot=self._wanted.first_slot,
            last_slot=self._last_slot,
            events=round(events),
            calls=round(events + other_calls),
            seconds=math.ceil(self._duration_s(events, other_calls)),
            disk_bytes=round(events * mean(list(map(_stored_bytes, records)) or [INDEX_BYTES])),
            calls_per_second=self._budget(),
            sampled_addresses=len(chosen),
        )

    def _of_address(self, address: str) -> Size:
        db, (first, last, _) = self._once.db, self._wanted
        top = (histories.end_of(db, address) or self._tip + 1) - 1
        keys, look_up_calls = [address], 0
        if histories.is_wallet(db, address):
            task = LookUp(address, self._tip)
            found = self._perform(task).result
            accounts = (
                [each.address for each in found.accounts] if isinstance(found, LookedUp) else []
            )
            keys += sorted({*accounts, *token_accounts.of(db, address)})
            last, look_up_calls = None, sum(task.cost().values())
        span = Span(first, min(top, self._tip, LAST_SLOT if last is None else last))
        self._last_slot = max(self._last_slot or 0, span.last)
        seen: set[str] = set()  # A transaction may name a wallet and its account.
        sizes = [self._of_key(key, span, seen) for key in _spread(keys, KEYS_SAMPLED)]
        events, calls = _scaled(sizes, len(keys))
        return Size(events, calls + look_up_calls)

    def _of_key(self, key: str, span: Span, seen: set[str]) -> Size:
        """The newest page, and then one at each of a few evenly spaced slots below it."""
        events = calls = 0.0
        for owed in coverage.owed(self._once.db, key, span):
            held, lost = self._survey.split(owed)
            self._lack = self._lack or next(filter(None, map(self._survey.lack_in, lost)), None)
            for part in held:
                read, news, rows = self._page(key, part, seen)
                below = range(part.first, read.first)
                edges = [*below[:: math.ceil(len(below) / PAGES_SAMPLED) or 1], read.first]
                for first, end in pairwise(edges):
                    read, more_news, more_rows = self._page(key, Span(first, end - 1), seen)
                    scale = (end - first) / read.slots
                    news, rows = news + more_news * scale, rows + more_rows * scale
                events, calls = events + news, calls + CALLS_PER_WALK + rows / PAGE_ROWS_MAX
        return Size(events, calls)

    def _page(self, key: str, span: Span, seen: set[str]) -> tuple[Span, float, float]:
        """About a page from the top: its slots, how many of its rows are news, and its rows."""
        walk: Task | None = Walk(key, *span, self._tip, ROWS_SAMPLED, seek=span.last + 1)
        entries: list[Entry] = []
        first = span.last
        while walk and len(entries) < ROWS_SAMPLED / 2:
            outcome = self._perform(walk, span)
            walk = outcome.rest
            if isinstance(listed := outcome.result, Listed):
                entries, first = entries + listed.entries, listed.first_slot
        news = [
            entry
            for entry in entries
            if entry.signature not in seen
            and not recent.at(self._once.db, entry.slot, entry.signature)
        ]
        seen.update(entry.signature for entry in news)
        self._entries += _spread(news, PAYLOADS_SAMPLED)
        return Span(first, span.last), len(news), len(entries)

    def _payloads(self) -> list[TxRecord]:
        records: list[TxRecord] = []
        for entry in _spread(self._entries, PAYLOADS_SAMPLED):
            task = Hydrate([Wanted(entry.signature, entry.slot, 0)])
            found = self._perform(task, Span(entry.slot, entry.slot)).result
            records += found.records if isinstance(found, Fetched) else []
        return records

    def _perform(self, task: Task, span: Span | None = None) -> Outcome:
        once = self._once
        # A wait for the budget says nothing of the node.
        ready_at = min(node.budget.ready_at(task.cost()) for node in once.endpoints.nodes)
        began_at = max(time.monotonic(), ready_at)
        for tries, done in enumerate(once.run([Question(once.context, task, span)], JOBS), 1):
            if done.outcome.failure is None:
                self._seconds[task.kind] += max(time.monotonic() - began_at, 0)
                self._calls[task.kind] += sum(task.cost().values())
                return done.outcome
            if tries >= TRIES_MAX:
                raise RpcError(done.outcome.failure)
        raise RpcError(Failure(Reason.HISTORY_MISSING, f"no endpoint is left for slots {span}"))

    def _budget(self) -> float | None:
        """Payloads are nearly all of the calls, and go to the first endpoint that has room."""
        now, nodes = self._once.context.clock.now(), self._once.endpoints.best()
        total = sum(node.budget.tightest("getTransaction", now) for node in nodes)
        return total if 0 < total < math.inf else None

    def _duration_s(self, events: float, other_calls: float) -> float:
        """What the budget allows, or else what the node's answers take."""
        settings = self._once.context.settings
        at_once = self._once.endpoints.best()[0].endpoint.batch
        if daemon_lock(settings.db).is_held():
            at_once *= max(settings.hydrators, 1) * settings.hydrator_calls
        each_s = {kind: self._seconds[kind] / calls for kind, calls in self._calls.items()}
        answers_s = events * each_s.get(Hydrate.kind, 0) / at_once
        answers_s += other_calls * each_s.get(Walk.kind, 0)
        return max(answers_s, (events + other_calls) / (self._budget() or math.inf))


def _scaled(sizes: list[Size], count: int) -> Size:
    """From a sample to so many."""
    return Size(*(count * mean(column) for column in zip(*sizes, strict=True)))
