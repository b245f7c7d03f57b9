"""Keeping the event log's file to what is news, however many addresses are audited."""

from collections.abc import Mapping
from typing import Any

from reeflog.base.clock import Clock
from reeflog.base.eventlog import TERMINAL, Observer

ROUTINE_TASKS = frozenset({"audit", "wallet", "blocks"})
COUNT_EVERY_S = 60

_OLDER_SLOTS = ("history", "backfill")
_NO_NEWS = {"task", "id", "outcome", "slots_scanned"}


class RoutineFilter:
    """An observer that passes on all but the lines of routine tasks that succeed and find nothing.

    The lines of such a task wait for its end, and are then written together or not at all.
    """

    def __init__(self, write: Observer, clock: Clock) -> None:
        self._write = write
        self._clock = clock
        self._held: dict[str, list[tuple[str, Mapping[str, Any]]]] = {}
        self._omitted = 0
        self._counted_at = clock.now()

    def __call__(self, name: str, fields: Mapping[str, Any]) -> None:
        if name == "daemon.stopped" or self._clock.now() >= self._counted_at + COUNT_EVERY_S:
            self._count()
        if fields.get("task") not in ROUTINE_TASKS or fields.get("purpose") in _OLDER_SLOTS:
            self._write(name, fields)
        elif name == "task.succeeded" and fields.keys() <= _NO_NEWS:
            self._held.pop(fields["id"], None)
            self._omitted += 1
        elif name in TERMINAL:
            for line in (*self._held.pop(fields["id"], ()), (name, fields)):
                self._write(*line)
        elif name != "task.discovered":
            self._held.setdefault(fields["id"], []).append((name, fields))

    def _count(self) -> None:
        if self._omitted:
            self._write("log.omitted", {"tasks": self._omitted})
        self._omitted, self._counted_at = 0, self._clock.now()
