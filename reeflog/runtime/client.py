"""Writing from outside the journal process: through it if it runs, else under the writer lock."""

import os
import time
from collections import Counter
from contextlib import AbstractContextManager, ExitStack, closing
from itertools import count

from reeflog.base import urls
from reeflog.base.clock import Clock
from reeflog.base.errors import Refused, StorageError
from reeflog.base.settings import Endpoint
from reeflog.journal.database import open_to_read
from reeflog.journal.locks import daemon_lock, writer_lock
from reeflog.journal.writer import Writer
from reeflog.messages.base import Cost
from reeflog.messages.wire import (
    Ack,
    AskEndpoints,
    AskPermit,
    Configured,
    Goodbye,
    Message,
    Nack,
    Permit,
    Result,
    Submit,
)
from reeflog.runtime import logfile
from reeflog.runtime.sockets import JOURNAL, Sockets

RESEND_S = 2.0
LOOK_S = 0.1
PATIENCE_S = 30.0

Answer = Ack | Nack | Permit | Configured

_serials = count(1)


class JournalClient(AbstractContextManager["JournalClient"]):
    """One thread's way to the one writer. It follows a daemon that stops or restarts meanwhile.

    A commit whose answer is lost is sent again, so every result must bear being applied twice.
    A service sets `may_write` to False: it must never take the journal process's place.
    """

    def __init__(self, db_path: str, *, may_write: bool = True) -> None:
        open_to_read(db_path, any_format=True).close()
        self._db_path = db_path
        self._may_write = may_write
        self._daemon = daemon_lock(db_path)
        self._numbers = count(1)
        self._resources = ExitStack()
        self._writer: Writer | None = None
        self._sockets: Sockets | None = None

    def commit(self, *results: Result) -> Counter[str]:
        """Return what changed, once it is on disk. Raises StorageError if it may not be."""
        deadline = time.monotonic() + PATIENCE_S
        while self._writer is None:
            if self._sockets or self._daemon.is_held():
                submit = Submit(self._inbox().name, next(self._numbers), list(results))
                match self._ask(submit, deadline):
                    case Ack(tally=tally):
                        return Counter(tally)
                    case Nack(error=error):
                        raise StorageError(error)
            self._become_writer(deadline)
        [tally] = self._writer.commit([results], Clock().wall_ms())
        while self._writer.has_more_to_settle:
            self._writer.commit([], Clock().wall_ms())
        return tally

    def permit(self, endpoint: Endpoint, cost: Cost) -> bool:
        """Wait for room in the daemon's budget, if one runs. False if there was none in time."""
        if self._writer or not self._daemon.is_held():
            return True
        url_hash = urls.fingerprint(endpoint.rpc)
        ask = AskPermit(self._inbox().name, next(self._numbers), url_hash, cost)
        answer = self._ask(ask, time.monotonic() + PATIENCE_S)
        return answer is not None or not self._daemon.is_held()

    def endpoints(self) -> tuple[Endpoint, ...] | None:
        """The running daemon's, if there is one. They come by its socket, which is private."""
        if self._writer or not self._daemon.is_held():
            return None
        ask = AskEndpoints(self._inbox().name, next(self._numbers))
        answer = self._ask(ask, time.monotonic() + PATIENCE_S)
        if not isinstance(answer, Configured):
            raise Refused(
                f"the daemon of {self._db_path} has not said which endpoints it uses; give --rpc "
                "or --settings, or run this as the daemon's user"
            )
        return answer.endpoints

    def close(self) -> None:
        if self._sockets and self._daemon.is_held():
            self._sockets.send(JOURNAL, Goodbye(self._sockets.name))
        self._resources.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    def _inbox(self) -> Sockets:
        if self._sockets is None:
            name = f"client-{os.getpid()}-{next(_serials)}"
            self._sockets = self._resources.enter_context(Sockets(self._db_path, name))
        return self._sockets

    def _ask(self, question: Submit | AskPermit | AskEndpoints, deadline: float) -> Message | None:
        """None if the daemon has gone, or the time is up."""
        sockets = self._inbox()
        resend_at = 0.0
        while (now := time.monotonic()) < deadline:
            if now >= resend_at:
                sockets.send(JOURNAL, question)
                resend_at = now + RESEND_S
            answers = sockets.receive(LOOK_S)
            for answer in answers:
                if isinstance(answer, Answer) and answer.number == question.number:
                    return answer
            if not answers and not self._daemon.is_held():
                break
        sockets.disconnect(JOURNAL)  # Lest the next daemon find the question still in the queue.
        return None

    def _become_writer(self, deadline: float) -> None:
        if time.monotonic() >= deadline:
            raise StorageError(
                f"the process that holds {self._db_path} has not answered for {PATIENCE_S:g} s; "
                "let the other command finish, or run this one as the daemon's user"
            )
        if not self._may_write:
            raise StorageError(f"the journal process of {self._db_path} is not running; start it")
        lock = writer_lock(self._db_path)
        if lock.acquire(wait_s=LOOK_S):
            self._resources.enter_context(lock)
            self._writer = self._resources.enter_context(closing(Writer(self._db_path)))
            log = self._writer.db.fact("event_log") or logfile.default_path(self._db_path)
            self._resources.enter_context(logfile.writing_to(log))


def commit_to(db_path: str, *results: Result) -> None:
    """Without a daemon a client takes the writer lock, so one left open would keep it out."""
    with JournalClient(db_path) as client:
        client.commit(*results)
