"""The Prometheus metrics. A label's value is a word of ours, or a name that the operator chose."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from reeflog import __version__
from reeflog.base.eventlog import TERMINAL, TROUBLE
from reeflog.journal.snapshot import Snapshot
from reeflog.ops import health
from reeflog.ops.facts import Facts
from reeflog.ops.health.causes import NAMES

REASONS_MAX = 48
TASK_BUCKETS_S = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
SEALS = ("confirmed", "finalized", "error", "missing", "reverted")
SOURCES = ("ws", "grpc", "backfill", "repair")

Values = float | Mapping[str, float] | None  # A mapping is by the value of the one label.


class EventMetrics:
    """An observer of `emit`. It runs in the journal's loop, and only adds to numbers."""

    def __init__(self) -> None:
        own: dict[str, Any] = {"namespace": "reeflog", "registry": None}
        self._lines = Counter("log_lines", "Lines of the event log.", ["name"], **own)
        self._tasks = Counter("tasks", "Tasks that ended.", ["task", "ending"], **own)
        self._failures = Counter("task_failures", "Tasks that failed.", ["task", "reason"], **own)
        self._durations = Histogram(
            "task_duration_seconds",
            "From dispatch to end.",
            ["task"],
            buckets=TASK_BUCKETS_S,
            **own,
        )
        self._dispatched_at: dict[str, float] = {}
        self._reasons: set[str] = set()
        for name in TROUBLE:  # `increase` cannot see a series that begins at 1.
            self._lines.labels(name)

    def __call__(self, name: str, fields: Mapping[str, Any]) -> None:
        self._lines.labels(name).inc()
        if name == "task.dispatched":
            self._dispatched_at[fields["id"]] = time.monotonic()
        elif name in TERMINAL:
            task = fields["task"]
            self._tasks.labels(task, name.removeprefix("task.")).inc()
            if (began_at := self._dispatched_at.pop(fields["id"], None)) is not None:
                self._durations.labels(task).observe(time.monotonic() - began_at)
            if name == "task.failed":
                self._failures.labels(task, self._bounded(str(fields.get("reason")))).inc()

    def families(self) -> Iterator[Metric]:
        for metric in (self._lines, self._tasks, self._failures, self._durations):
            for family in metric.collect():
                family.samples = [s for s in family.samples if not s.name.endswith("_created")]
                yield family

    def _bounded(self, reason: str) -> str:
        if reason.isidentifier() and len(self._reasons) < REASONS_MAX:
            self._reasons.add(reason)
        return reason if reason in self._reasons else "other"


def families(facts: Facts) -> Iterator[Metric]:
    info = GaugeMetricFamily("reeflog_info", "Always 1.", labels=["version", "program"])
    info.add_metric([__version__, facts.program or ""], 1)
    yield info
    found = {cause.cause for cause in health.judge(facts)}
    causes: dict[str, float] = {name: name in found for name in NAMES}
    yield _gauge("unhealthy", "1 while `reeflog health` names this cause.", causes, "cause")
    yield from _journal(facts)
    yield from _targets(facts)
    lags: dict[str, float] = {f"{each.kind} {each.name}": each.lag for each in facts.lags}
    yield _gauge(
        "consumer_lag_rows", "Rows after a cursor that the journal keeps.", lags, "consumer"
    )
    if facts.snapshot:
        yield from _daemon(facts.snapshot)


def _journal(facts: Facts) -> Iterator[Metric]:
    counts, counters, disk = facts.counts, facts.counters, facts.disk
    appended = {source: counters.get(f"{source}_new", 0) for source in SOURCES}
    yield _counter("appended", "Events appended, by where they came from.", appended, "source")
    yield _counter("fetched", "Transactions fetched.", counters.get("hydrated", 0))
    yield _counter("retractions", "Events retracted.", counters.get("reorg_reverted", 0))
    yield _counter("rollbacks", "Finalized events retracted.", counters.get("rollbacks", 0))
    yield _counter("settled_late", "Events settled out of order.", counters.get("settled_late", 0))
    yield _gauge("events", "Events held.", {seal: counts[seal] for seal in SEALS}, "seal")
    yield _gauge("payloads_unavailable", "Events without a payload.", facts.unavailable.rows)
    yield _gauge("suspects", "Events in doubt.", counts["suspects"])
    yield _gauge("gaps_open", "Gaps that are not yet proven.", counts["gaps_open"])
    yield _gauge("finalized_slot", "The highest finalized slot seen.", counts["finalized_slot"])
    yield _gauge("complete_through_slot", "The end of the proof.", counts["complete_through_slot"])
    yield _gauge("proof_lag_slots", "Finalized slots above the proof.", facts.lag_slots)
    yield _gauge("journal_silent_seconds", "Since the journal's last snapshot.", facts.silent_s)
    yield _gauge("journal_bytes", "The size of the journal's file.", disk.journal_bytes)
    yield _gauge("disk_free_bytes", "Room on the journal's disk.", disk.free_bytes)
    yield _gauge("disk_size_bytes", "The size of the journal's disk.", disk.size_bytes)


def _targets(facts: Facts) -> Iterator[Metric]:
    def each(field: str) -> dict[str, float]:
        return {target.id: getattr(target, field) for target in facts.targets}

    yield _counter("webhook_delivered", "Items delivered.", each("delivered"), "target")
    yield _gauge("webhook_pending", "Items not yet delivered.", each("pending"), "target")
    yield _gauge("webhook_dead_letters", "Dead letters pending.", each("dead_letters"), "target")


def _daemon(seen: Snapshot) -> Iterator[Metric]:
    def by_name(views: Iterable[Any], field: str) -> dict[str, float]:
        return {view.name: getattr(view, field) for view in views}

    by_role = seen.workers_by_role()
    workers = {role: len(them) for role, them in by_role.items()}
    held = {role: sum(each.held for each in them) for role, them in by_role.items()}
    capacity = {role: sum(each.capacity for each in them) for role, them in by_role.items()}
    yield _gauge("workers", "Processes that are heard from.", workers, "role")
    yield _gauge("tasks_in_flight", "Tasks that workers hold.", held, "role")
    yield _gauge("task_capacity", "Tasks that workers could hold.", capacity, "role")

    streams, endpoints, backlog = seen.streams, seen.endpoints, seen.backlog
    benched = {endpoint.name: endpoint.benched is not None for endpoint in endpoints}
    yield _gauge("stream_live", "1 while it delivers.", by_name(streams, "live"), "stream")
    yield _gauge("endpoint_benched", "1 while it is benched or refused.", benched, "endpoint")
    yield _counter("endpoint_calls", "Calls made.", by_name(endpoints, "calls"), "endpoint")
    yield _counter("endpoint_errors", "Tasks it failed.", by_name(endpoints, "errors"), "endpoint")
    yield _gauge("proof_lag_seconds", "The age of the oldest incomplete slot.", seen.proof_lag_s)
    yield _gauge("backlog", "Transactions still to be fetched.", backlog.owed)
    yield _gauge("backlog_short_by", "More needed a second.", backlog.short_by_per_second)
    yield _gauge("start_time_seconds", "When the journal started.", seen.started_at / 1000)


def _gauge(name: str, text: str, values: Values, label: str | None = None) -> Metric:
    return _fill(GaugeMetricFamily(f"reeflog_{name}", text, labels=[label or ""]), values)


def _counter(name: str, text: str, values: Values, label: str | None = None) -> Metric:
    return _fill(CounterMetricFamily(f"reeflog_{name}", text, labels=[label or ""]), values)


def _fill(family: GaugeMetricFamily | CounterMetricFamily, values: Values) -> Metric:
    if isinstance(values, Mapping):
        for label, value in values.items():
            family.add_metric([label], value)
    elif values is not None:
        family.add_metric([], values)
    return family
