"""Locks beside the journal. The kernel frees each one when its holder dies."""

import fcntl
import os
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

from reeflog.base.errors import Refused, StorageError

_RETRY_S = 0.02


class Lock(AbstractContextManager["Lock"]):
    def __init__(self, db_path: str, name: str) -> None:
        # Resolved, so that every path to one journal meets the same lock.
        self._path = Path(f"{Path(db_path).resolve()}.{name}.lock")
        self._fd: int | None = None

    def acquire(self, wait_s: float = 0) -> bool:
        try:
            fd = os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o644)
        except OSError as error:
            raise StorageError(f"cannot open {self._path}: {error.strerror}") from None
        deadline = time.monotonic() + wait_s
        while not _try_lock(fd, fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                os.close(fd)
                return False
            time.sleep(_RETRY_S)
        self._fd = fd
        with suppress(OSError):  # Another user's file can still be locked.
            os.utime(fd)
        return True

    def require(self, refusal: str) -> Self:
        """Take it. The wait outlasts a look by `is_held`."""
        if not self.acquire(wait_s=1):
            raise Refused(refusal)
        return self

    def taken_at(self) -> int:
        """When it was last acquired, in Unix milliseconds."""
        return self._path.stat().st_mtime_ns // 1_000_000

    def is_held(self) -> bool:
        """Whether anyone holds it. Asking takes it for an instant, which `acquire` can wait out."""
        if not self._path.exists():
            return False
        with self._path.open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)

    def release(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None

    def __exit__(self, *_: object) -> None:
        self.release()


def writer_lock(db_path: str) -> Lock:
    """Held by whoever may write: the journal process, or a one-shot command without one."""
    return Lock(db_path, "writer")


def daemon_lock(db_path: str) -> Lock:
    """Held by the journal process, also while it waits for a one-shot command to finish."""
    return Lock(db_path, "daemon")


def claim(lock: Lock, db_path: str) -> Lock:
    """Take a lock that only a running daemon would hold."""
    return lock.require(f"a daemon is already running on {db_path}; stop it first")


def _try_lock(fd: int, mode: int) -> bool:
    try:
        fcntl.flock(fd, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
