"""stdout is data, and stderr is for people."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from reeflog.base.text import escape

INCOMPLETE = 3


def report(value: Mapping[str, Any]) -> None:
    """One JSON object: on one line in a pipe, indented on a terminal."""
    if sys.stdout.isatty():
        print(json.dumps(value, sort_keys=True, indent=2), flush=True)
    else:
        print(json.dumps(value, sort_keys=True, separators=(",", ":")), flush=True)


def note(message: str) -> None:
    print(f"reeflog: {escape(message)}", file=sys.stderr, flush=True)


def conclude(value: Mapping[str, Any], unfinished: str | None) -> None:
    """Print the report. An unfinished job then says what is left, and exits 3."""
    report(value)
    if unfinished:
        note(f"INCOMPLETE: {unfinished}")
        sys.exit(INCOMPLETE)
