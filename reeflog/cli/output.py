"""stdout is data, and stderr is for people."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

import msgspec

from reeflog.base.text import escape

INCOMPLETE = 3

Report = msgspec.Struct | Mapping[str, Any]


def report(value: Report) -> None:
    """One JSON object: on one line in a pipe, indented on a terminal."""
    layout: Any = {"indent": 2} if sys.stdout.isatty() else {"separators": (",", ":")}
    print(json.dumps(msgspec.to_builtins(value), sort_keys=True, **layout), flush=True)


def note(message: str) -> None:
    print(f"reeflog: {escape(message)}", file=sys.stderr, flush=True)


def conclude(value: Report, unfinished: str | None) -> None:
    """Print the report. An unfinished job then says what is left, and exits 3."""
    report(value)
    if unfinished:
        note(f"INCOMPLETE: {unfinished}")
        sys.exit(INCOMPLETE)


@contextmanager
def progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    """On a terminal, a bar for each name. It takes the name, how many are done, and of how many."""
    if not sys.stderr.isatty():
        yield lambda name, done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        bar_of = cache(bars.add_task)
        yield lambda name, done, total: bars.update(bar_of(name), completed=done, total=total)
