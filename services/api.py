"""The API server: reads the journal for consumers elsewhere."""

import sys

from reeflog.api.server import serve
from reeflog.base import stderr
from reeflog.base.settings import Settings
from reeflog.base.text import escape


def run(settings: Settings) -> None:
    stderr.unblock()
    serve(settings, lambda line: print(f"reeflog: {escape(line)}", file=sys.stderr))
