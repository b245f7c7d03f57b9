"""The drain counter. It knows only what the event log is told."""

from collections.abc import Mapping
from typing import Any

from reeflog.base.eventlog import TERMINAL


class DrainCounter:
    """An observer for `on_event`."""

    def __init__(self) -> None:
        self.in_flight = 0

    def __call__(self, name: str, _: Mapping[str, Any]) -> None:
        if name == "task.dispatched":
            self.in_flight += 1
        elif name in TERMINAL:
            self.in_flight -= 1
            assert self.in_flight >= 0, "a task ended twice"
        elif name == "daemon.started":
            self.in_flight = 0  # It stands for the end of every earlier task.
