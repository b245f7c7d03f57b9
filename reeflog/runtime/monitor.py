"""Putting what the daemon knows only in memory where `status`, `health` and `top` can read it."""

import os
from collections import deque
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec

from reeflog.base import urls
from reeflog.base.clock import BACKOFF_MAX_S, Cadence
from reeflog.journal import consumers, debts, status
from reeflog.journal.bookmarks import Place
from reeflog.journal.reader import rows_after
from reeflog.journal.snapshot import (
    Backlog,
    EndpointView,
    Oldest,
    Shortfall,
    Snapshot,
    Stalled,
    StreamView,
    WorkerView,
)
from reeflog.messages.audit import TIP_MARGIN_SLOTS
from reeflog.messages.commands import Note
from reeflog.messages.wallets import LookUp
from reeflog.messages.wire import Role
from reeflog.runtime.budget import ALL_METHODS
from reeflog.runtime.dispatch import Dispatcher
from reeflog.runtime.planner import Context
from reeflog.runtime.stopwatches import Flapping, ProofLag, Stopwatch
from reeflog.runtime.streams import Streams

EVERY_S = 2
SAMPLES_KEPT = 30
STALLED_SHOWN = 50
STEADY_AFTER_STALLS = 3  # A stream is steady once it has stayed up for this many stall limits.


class Sample(NamedTuple):
    at: float
    owed: int
    fetched: int


class Monitor:
    def __init__(
        self, context: Context, dispatcher: Dispatcher, streams: Streams, roles: Collection[Role]
    ) -> None:
        self.cadence = Cadence(context.clock, EVERY_S)
        self._context = context
        self._dispatcher = dispatcher
        self._streams = streams
        self._roles = sorted(roles)
        self._samples: deque[Sample] = deque(maxlen=SAMPLES_KEPT)
        self._started_at = context.clock.wall_ms()
        self._absent: Stopwatch[str] = Stopwatch()
        self._down: Stopwatch[str] = Stopwatch()
        self._benched: Stopwatch[str] = Stopwatch()
        self._tip: Stopwatch[int | None] = Stopwatch()
        self._growing: Stopwatch[bool] = Stopwatch()
        self._owed: Stopwatch[int] = Stopwatch()
        self._suspect: Stopwatch[int] = Stopwatch()
        self._envelope: Stopwatch[int] = Stopwatch()
        self._watermark: Stopwatch[int | None] = Stopwatch()
        self._short: Stopwatch[bool] = Stopwatch()
        self._still: Stopwatch[Place] = Stopwatch()
        self._began_at = context.clock.now()
        self._proof_lag = ProofLag()
        steady_s = STEADY_AFTER_STALLS * context.settings.stall_seconds + BACKOFF_MAX_S
        self._flapping = {source.name: Flapping(steady_s) for source in streams.sources}

    def note(self, running: bool) -> Note:
        context, now = self._context, self._context.clock.now()
        counts = status.counts(context.db)
        workers = self._dispatcher.workers.values()
        present = {worker.role for worker in workers}
        tip = context.endpoints.tip()
        provable = None if tip is None else tip - TIP_MARGIN_SLOTS
        watermark = counts["complete_through_slot"]
        wants_envelopes = context.settings.wants_envelopes
        envelope = debts.first_owed(context.db, "envelopes") if wants_envelopes else []
        snapshot = Snapshot(
            at=context.clock.wall_ms(),
            started_at=self._started_at,
            pid=os.getpid(),
            running=running,
            in_flight=len(self._dispatcher.sent),
            expected_roles=list(self._roles),
            absent_s=self._absent.look((r for r in self._roles if r not in present), now),
            workers=[WorkerView(w.name, w.role, w.capacity, len(w.tokens)) for w in workers],
            streams=self._stream_views(now),
            endpoints=self._endpoint_views(now),
            backlog=self._backlog(counts, now),
            first_owed=self._oldest(debts.first_owed(context.db), self._owed, now),
            first_suspect=self._oldest(debts.first_suspect(context.db), self._suspect, now),
            tip_still_s=self._tip.look([tip], now)[tip],
            proof_lag_s=self._proof_lag.look(provable, watermark, now),
            audit_every_s=context.settings.repair_every,
            proof_still_s=self._watermark.look([watermark], now)[watermark],
            unanswered_s=self._unanswered_s(now),
            first_envelope=self._oldest(envelope, self._envelope, now),
            shortfall=self._shortfall(counts, now),
            stalled=self._stalled(now),
        )
        return Note("snapshot", msgspec.json.encode(snapshot).decode())

    def _backlog(self, counts: dict[str, Any], now: float) -> Backlog:
        context = self._context
        owed = counts["payload_pending"]
        if context.settings.wants_envelopes:
            owed = counts["accounts_missing"] + counts["waiting"]
        self._samples.append(Sample(now, owed, context.db.counter("hydrated")))
        first, last = self._samples[0], self._samples[-1]
        span_s = max(last.at - first.at, EVERY_S)
        return Backlog(
            owed,
            fetched_per_second=round((last.fetched - first.fetched) / span_s, 2),
            short_by_per_second=round(max(last.owed - first.owed, 0) / span_s, 2),
            growing_s=self._growing.look([last.owed > first.owed], now).get(True, 0),
        )

    def _unanswered_s(self, now: float) -> float:
        nodes = self._context.endpoints.nodes
        if any(node.answers for node in nodes):
            return 0
        return round(now - max(self._began_at, *(node.probed_at for node in nodes)), 1)

    def _shortfall(self, counts: dict[str, Any], now: float) -> Shortfall | None:
        """It counts one listing for each key and one look-up for each wallet: the least bill."""
        context, every_s = self._context, self._context.settings.repair_every
        keys = counts["watched_addresses"] + counts["watched_token_accounts"]
        bill = {method: n * counts["watched_wallets"] for method, n in LookUp("", 0).cost().items()}
        bill["getSignaturesForAddress"] = keys
        bill[ALL_METHODS] = sum(bill.values())
        alone_s = [node.budget.seconds_for(bill, now) for node in context.endpoints.best()]
        round_s = 1 / sum(1 / each for each in alone_s) if alone_s and all(alone_s) else 0
        is_short = 0 < every_s < round_s and context.db.audit() == "index"
        lasted_s = self._short.look([is_short], now)[is_short]
        if not is_short:
            return None
        return Shortfall(keys, round(bill[ALL_METHODS] / every_s, 1), round(round_s, 1), lasted_s)

    def _stalled(self, now: float) -> list[Stalled]:
        """Each consumer once, by whichever of its cursors has stood still the longest."""
        db, errors = self._context.db, consumers.errors(self._context.db)
        with_accounts = {consumers.TARGET + target for target in self._context.envelope_targets}
        still_s = self._still.look(consumers.behind(db), now)
        stalled: dict[str, Stalled] = {}
        for place in sorted(still_s, key=lambda each: -still_s[each]):
            name = place.consumer
            if still_s[place] and name not in stalled and len(stalled) < STALLED_SHOWN:
                rows = rows_after(db, place.channel, place.after)
                hold = consumers.hold(db, place, name in with_accounts)
                stalled[name] = Stalled(name, rows, still_s[place], hold, errors.get(name))
        return list(stalled.values())

    def _oldest(
        self, rows: list[tuple[int, str]], stopwatch: Stopwatch[int], now: float
    ) -> Oldest | None:
        waited_s = stopwatch.look((seq for seq, _ in rows), now)
        return next((Oldest(seq, waited_s[seq], why) for seq, why in rows), None)

    def _stream_views(self, now: float) -> list[StreamView]:
        states = self._streams.states
        down_s = self._down.look((n for n in states if states[n].live_since_slot is None), now)
        return [
            StreamView(
                name=source.name,
                endpoint=source.endpoint.name,
                live=(state := states[source.name]).live_since_slot is not None,
                last_slot=state.last_slot,
                connects=state.connects,
                reason=state.reason,
                detail=state.detail,
                discarded=state.discarded,
                overflowed=state.overflowed,
                refused=state.refused,
                down_s=down_s.get(source.name, 0),
                flapping_s=self._flapping[source.name].look(
                    state.connects, state.reason is not None, now
                ),
            )
            for source in self._streams.sources
        ]

    def _endpoint_views(self, now: float) -> list[EndpointView]:
        nodes = self._context.endpoints.nodes
        benched_s = self._benched.look((n.name for n in nodes if n.refusal or n.benched), now)
        return [
            EndpointView(
                name=node.name,
                url=urls.redact(node.endpoint.rpc),
                calls=node.calls,
                errors=node.errors,
                benched="wrong_cluster" if node.refusal else node.benched,
                benched_s=benched_s.get(node.name, 0),
                last_error=str(node.last_failure) if node.last_failure else None,
                finalized_slot=node.tip,
                calls_per_second=node.budget.limits(now),
            )
            for node in nodes
        ]
