"""What may be said of a bug."""

import re
import traceback
from collections.abc import Sequence

import msgspec

from reeflog.base import urls
from reeflog.base.eventlog import emit
from reeflog.base.settings import Endpoint

ERROR_MAX_CHARS = 300
TRACEBACK_MAX_CHARS = 8000

_URL = re.compile(r"\b[a-z]{2,5}://[^\s'\"]+", re.IGNORECASE)


class Crash(msgspec.Struct, frozen=True):
    """Both fields are safe to print."""

    error: str
    traceback: str

    def announce(self, loop: str) -> None:
        emit("loop.crashed", loop=loop, error=self.error, traceback=self.traceback)


def crash_of(error: BaseException, endpoints: Sequence[Endpoint]) -> Crash:
    """With no endpoints to say which secrets to scrub, the error's own message is left out."""

    def scrub(text: str) -> str:
        for endpoint in endpoints:
            text = endpoint.scrub(text)
        return _URL.sub(lambda url: urls.redact(url[0]), text)

    if endpoints:
        words, lines = repr(error), traceback.format_exception(error)
    else:
        words = type(error).__name__
        lines = [*traceback.format_tb(error.__traceback__), words]
    trace = scrub("".join(lines)).strip()
    if len(trace) > TRACEBACK_MAX_CHARS:
        trace = f"{trace[: TRACEBACK_MAX_CHARS // 2]}\n...\n{trace[-TRACEBACK_MAX_CHARS // 2 :]}"
    return Crash(scrub(words)[:ERROR_MAX_CHARS], trace)
