"""Sending for one target. The daemon's pusher and the commands both come through here."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate, takewhile
from typing import NamedTuple

from reeflog.base import urls
from reeflog.base.errors import Refused
from reeflog.base.http import NoReply, Poster
from reeflog.base.text import quote
from reeflog.delivery.webhooks import protocol
from reeflog.delivery.webhooks.config import check_binding, view_of
from reeflog.journal.locks import Lock
from reeflog.journal.reader import PAGE_ROWS_MAX, Reader
from reeflog.journal.webhooks import deliveries
from reeflog.journal.webhooks.deliveries import Outgoing, TargetCursor
from reeflog.messages.webhooks import Bounced, Delivered, Freeze, FrozenRow, Kind, Replayed, Target
from reeflog.messages.wire import Result
from reeflog.solana.failures import Failure

BATCH_BYTES_MAX = 1_000_000  # Just under what many proxies take by default.
FROZEN_MAX = 32  # Items that go singly are frozen so many at a time, which costs much less.
REPLY_BYTES_MAX = 16_384  # A reply is read only so that its connection can be used again.


@dataclass
class Progress:
    delivered: int = 0
    dead_lettered: int = 0
    failed: int = 0  # Requests.
    failure: Failure | None = None  # What stopped it.
    stopped_at: int | None = None  # The seq or reorg_id that it stopped at.


class Answer(NamedTuple):
    sha256: str  # Of the request's body.
    status: int | None
    failure: Failure | None


class Busy(Exception):
    """Another process is sending for this target."""


GoOn = Callable[[Progress], bool]  # Asked before each request.


class WebhookSender:
    """One thread at a time. It reads the journal itself, and writes only through `commit`."""

    def __init__(self, db_path: str, target: Target, commit: Callable[..., object]) -> None:
        self.target = target
        self._commit = commit
        try:
            self._poster = Poster(target.url, target.timeout_ms / 1000, REPLY_BYTES_MAX)
        except ValueError:  # Its words would quote the URL.
            raise Refused(f"the url of target {quote(target.id)} cannot be dialled") from None
        self._reader = Reader(db_path)
        self._view = view_of(target, None, self._reader.program)
        self.db = self._reader.db

    @contextmanager
    def turn(self, wait_s: float) -> Iterator[None]:
        """Be the only sender. A pusher that has stalled keeps its turn, since it may yet post."""
        name = f"webhook-{urls.fingerprint(self.target.id)[:16]}"
        with Lock(self.db.path, name) as lock:
            # Whoever waits holds the queue, so a daemon with a backlog cannot keep cutting in.
            with Lock(self.db.path, f"{name}-queue") as queue:
                if not (queue.acquire(wait_s) and lock.acquire(wait_s)):
                    raise Busy("another process is sending for this target")
            check_binding(self.target, self.db)
            yield

    def push(self, kind: Kind, limit: int, go_on: GoOn) -> Progress:
        """Send in order, up to the first failure or hold.

        One commit lies between two requests: the receipt for one and, if the outbox has run out,
        the bytes of the next. What is sent is always read back from the journal, which alone
        decides what is frozen, and drops an event from the outbox as it retracts it.
        """
        batch = self.target.batch if kind == "event" else None
        done = Progress()
        news: list[Result] = []
        empty_after: int | None = None  # The cursor, if `news` leaves the outbox empty.
        try:
            while (room := limit - done.delivered - done.dead_lettered) > 0 and go_on(done):
                if empty_after is not None:
                    freeze = self._gather(kind, empty_after, min(room, batch or FROZEN_MAX))
                    if freeze is None:
                        break
                    news.append(freeze)
                self._flush(news)
                most = min(room, self._cursor(kind).narrowed_to or batch, batch) if batch else 1
                frozen = deliveries.outbox(self.db, self.target.id, kind, most + 1)
                if not frozen:
                    empty_after = self._cursor(kind).id
                    continue
                items = list(takewhile(lambda item: not item.waits, frozen[:most]))
                if not items:
                    break
                news.append(outcome := self._attempt(kind, items, done))
                if done.failure:
                    break
                emptied = isinstance(outcome, Delivered) and len(items) == len(frozen)
                empty_after = items[-1].id if emptied else None
        finally:
            self._flush(news)
        return done

    def replay(self, limit: int, go_on: GoOn) -> Progress:
        """Send dead letters again. A refusal is of one letter; any other failure ends the run."""
        done, after = Progress(), 0
        while done.delivered + done.failed < limit and go_on(done) and not done.failure:
            letter = deliveries.next_letter(self.db, self.target.id, after)
            if letter is None:
                break
            after = letter.id
            if letter.waits:
                continue
            sha256, status, failure = self._post("event", [letter])
            error = failure.detail if failure else None
            attempt = letter.attempts + 1
            self._commit(Replayed(self.target.id, letter.seq, attempt, status, error, sha256))
            if failure is None:
                done.delivered += 1
            else:
                done.failed += 1
                done.failure = None if failure.reason == protocol.REFUSED else failure
        return done

    def close(self) -> None:
        self._poster.close()
        self._reader.close()

    def _gather(self, kind: Kind, after: int, most: int) -> Freeze | None:
        """The next rows past a cursor. None if there is nothing to send or to pass over."""
        if kind == "reorg":
            page = self._reader.retractions(self.target.channel, after, most)
        else:
            page = self._reader.read(self.target.channel, after, PAGE_ROWS_MAX, self._view, most)
        if page.cursor == after:
            return None
        fit = sum(size <= BATCH_BYTES_MAX for size in accumulate(len(r.json) for r in page.rows))
        rows = [FrozenRow(row.id, row.seq, row.with_type()) for row in page.rows[: fit or 1]]
        return Freeze(self.target.id, kind, after, after if rows else page.cursor, rows)

    def _flush(self, news: list[Result]) -> None:
        results, news[:] = news[:], []
        if results:
            self._commit(*results)

    def _cursor(self, kind: Kind) -> TargetCursor:
        at = deliveries.cursor(self.db, self.target.id, kind)
        if at is None:
            raise Refused(f"target {quote(self.target.id)} has been forgotten")
        return at

    def _attempt(self, kind: Kind, items: list[Outgoing], done: Progress) -> Delivered | Bounced:
        sha256, status, failure = self._post(kind, items)
        if failure is None:
            done.delivered += len(items)
            return Delivered(self.target.id, kind, items[-1].id, len(items), sha256)
        first, step = items[0], protocol.step_after(failure, self.target, kind, items)
        done.failed += 1
        if step == "quarantine":
            done.dead_lettered += 1
        elif step != "narrow":
            done.failure, done.stopped_at = failure, first.seq if kind == "event" else first.id
        attempt = first.attempts + 1
        return Bounced(
            self.target.id, kind, first.id, len(items), attempt, status, failure.detail, step
        )

    def _post(self, kind: Kind, items: list[Outgoing]) -> Answer:
        body, headers = protocol.request(self.target, kind, items, int(time.time()))
        sha256 = hashlib.sha256(body).hexdigest()
        try:
            reply = self._poster.post(body, headers)
        except NoReply as error:
            return Answer(sha256, None, Failure(error.reason, str(error)))
        return Answer(sha256, reply.status, protocol.judge(reply.status, reply.retry_after_s))
