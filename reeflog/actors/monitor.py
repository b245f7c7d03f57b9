"""Putting what the daemon knows only in memory where `status`, `health` and `top` can read it."""

import os
from collections import deque
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from reeflog import urls
from reeflog.actors.clock import Cadence
from reeflog.actors.dispatch import Dispatcher
from reeflog.actors.lane import Context
from reeflog.actors.streams import Streams
from reeflog.journal import status
from reeflog.journal.snapshot import Backlog, EndpointView, Snapshot, StreamView, WorkerView
from reeflog.messages.findings import Note
from reeflog.messages.wire import Role

EVERY_S = 2
SAMPLES_KEPT = 30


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
        self._started_at = self._moved_at = context.clock.wall_ms()
        self._watermark: int | None = None

    def note(self, running: bool) -> Note:
        context = self._context
        counts = status.counts(context.db)
        if counts["complete_through_slot"] != self._watermark:
            self._watermark = counts["complete_through_slot"]
            self._moved_at = context.clock.wall_ms()
        snapshot = Snapshot(
            at=context.clock.wall_ms(),
            started_at=self._started_at,
            pid=os.getpid(),
            running=running,
            in_flight=len(self._dispatcher.sent),
            expected_roles=list(self._roles),
            workers=[
                WorkerView(worker.name, worker.role, worker.capacity, len(worker.tokens))
                for worker in self._dispatcher.workers.values()
            ],
            streams=self._stream_views(),
            endpoints=self._endpoint_views(),
            backlog=self._backlog(counts),
            watermark_moved_at=self._moved_at,
            audit_every_s=context.settings.repair_every,
        )
        return Note("snapshot", msgspec.json.encode(snapshot).decode())

    def _backlog(self, counts: dict[str, int]) -> Backlog:
        context = self._context
        owed = counts["payload_pending"]
        if context.settings.wants_envelopes:
            owed = counts["accounts_missing"] + counts["waiting"]
        self._samples.append(Sample(context.clock.now(), owed, context.db.counter("hydrated")))
        first, last = self._samples[0], self._samples[-1]
        span_s = max(last.at - first.at, EVERY_S)
        return Backlog(
            owed,
            fetched_per_second=round((last.fetched - first.fetched) / span_s, 2),
            short_by_per_second=round(max(last.owed - first.owed, 0) / span_s, 2),
        )

    def _stream_views(self) -> list[StreamView]:
        return [
            StreamView(
                name=source.name,
                endpoint=source.endpoint.name,
                live=(state := self._streams.states[source.name]).live_since_slot is not None,
                last_slot=state.last_slot,
                connects=state.connects,
                reason=state.reason,
                detail=state.detail,
                discarded=state.discarded,
                overflowed=state.overflowed,
            )
            for source in self._streams.sources
        ]

    def _endpoint_views(self) -> list[EndpointView]:
        return [
            EndpointView(
                name=node.name,
                url=urls.redact(node.endpoint.rpc),
                calls=node.calls,
                errors=node.errors,
                benched="wrong_cluster" if node.refusal else node.benched,
                last_error=str(node.last_failure) if node.last_failure else None,
                finalized_slot=node.tip,
                calls_per_second=node.budget.limits(self._context.clock.now()),
            )
            for node in self._context.endpoints.nodes
        ]
