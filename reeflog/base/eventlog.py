"""One `emit` for every sink: the logger, the event log file and in-process observers."""

import json
import logging
import re
from collections.abc import Callable, Mapping
from typing import Any

Observer = Callable[[str, Mapping[str, Any]], None]

TERMINAL = ("task.succeeded", "task.failed", "task.aborted", "task.skipped")
# Logged as warnings, so that they reach stderr as well.
TROUBLE = frozenset(
    {
        "balance.broken",
        "chain.diverged",
        "endpoint.benched",
        "endpoint.unsound",
        "event.retracted",
        "journal.ahead",
        "journal.unwritable",
        "loop.crashed",
        "origin.ahead",
        "proof.voided",
        "retention.held",
        "stream.failed",
        "stream.overflowed",
        "stream.refused",
        "stream.stalled",
        "webhook.blocked",
        "webhook.config_refused",
        "webhook.dead_letter",
        "webhook.orphaned",
        "worker.lost",
    }
)

logger = logging.getLogger("reeflog")
logger.addHandler(logging.NullHandler())

_observers: list[Observer] = []
_is_bare = re.compile(r"[!#-&(-<>-\[\]-~]+").fullmatch  # No space, quote, = or backslash.


def on_event(observer: Observer) -> None:
    _observers.append(observer)


def off_event(observer: Observer) -> None:
    _observers.remove(observer)


def emit(name: str, /, **fields: Any) -> None:
    level = logging.WARNING if name in TROUBLE else logging.INFO
    if logger.isEnabledFor(level):
        logger.log(level, "%s", describe(name, fields))
    for observer in _observers:
        observer(name, fields)


def describe(name: str, fields: Mapping[str, Any]) -> str:
    """`name key=value …` on one line, whatever the values hold. None is left out."""
    pairs = (f"{key}={_spell(value)}" for key, value in fields.items() if value is not None)
    return " ".join([name, *pairs])


def _spell(value: Any) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    text = str(value)
    return text if _is_bare(text) else json.dumps(text)
