"""A stderr that can neither block nor fail, for the processes of the daemon."""

import atexit
import io
import os
import sys
import threading
from contextlib import suppress
from queue import Full, Queue
from typing import Any

LINES_WAITING_MAX = 1000
EXIT_WAIT_S = 0.5


def unblock() -> None:
    """From now on a full disk, or a pipe that nobody reads, loses lines and nothing else."""
    if sys.stderr is sys.__stderr__ and sys.stderr:
        lines = io.BufferedWriter(_Background(sys.stderr.fileno()))
        sys.stderr = io.TextIOWrapper(
            lines, sys.stderr.encoding, "backslashreplace", line_buffering=True
        )


class _Background(io.RawIOBase):
    # A thread, since making the descriptor non-blocking would do so for all who share it.
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._lines: Queue[bytes | None] = Queue(LINES_WAITING_MAX)
        self._thread = threading.Thread(target=self._write_out, daemon=True)
        self._thread.start()
        atexit.register(self._finish)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with suppress(Full):
            self._lines.put_nowait(bytes(data))
        return len(data)

    def _write_out(self) -> None:
        for line in iter(self._lines.get, None):
            with suppress(OSError):
                os.write(self._fd, line)

    def _finish(self) -> None:
        with suppress(Full):
            self._lines.put_nowait(None)
        self._thread.join(EXIT_WAIT_S)
