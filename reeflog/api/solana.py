"""Solana's `logsSubscribe`, fed from the journal.

The protocol has no acknowledgement, so a pong stands in for one. Each subscription of a named
consumer has its own cursor: a client that reconnects subscribes one address after another, and a
shared cursor would be moved by the first past what the others are owed.
"""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import msgspec
from litestar import WebSocket, websocket
from litestar.di import NamedDependency
from litestar.exceptions import WebSocketDisconnect
from msgspec import UNSET, Raw, UnsetType

from reeflog.api import consumers, pages
from reeflog.api.consumers import CursorStore
from reeflog.api.errors import ApiError, problem_of
from reeflog.api.pings import Ping
from reeflog.api.served import ServedJournal
from reeflog.base.errors import ReeflogError, Refused, StorageError
from reeflog.base.keys import is_address
from reeflog.base.text import quote
from reeflog.delivery.feed_cursor import FeedCursor, FeedName
from reeflog.journal.reader import Reader, Row, View
from reeflog.messages.filters import Filter

SUBSCRIPTIONS_MAX = 100
PAGE_ROWS = 200
WAIT_S = 30
SAVE_EVERY_S = 1
PING_EVERY_S = 20
PONG_WAIT_S = 60
CLOSE_REASON_MAX_BYTES = 123

PARSE_ERROR, INVALID_REQUEST, NO_METHOD, INVALID_PARAMS = -32700, -32600, -32601, -32602
SERVER_ERROR = -32000
CLOSE_ERROR = 1011

FEEDS: dict[str, FeedName] = {"confirmed": "events", "finalized": "settled"}
_CONSUMER = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Call(msgspec.Struct):
    method: str
    id: int | str | UnsetType | None = UNSET
    params: Any = None


class Wanted(NamedTuple):
    commitment: str
    address: str


@dataclass
class Subscription:
    id: int
    wanted: Wanted
    sent: FeedCursor
    saved: FeedCursor
    task: asyncio.Task[None] | None = None


class _Logged(msgspec.Struct, gc=False):
    signature: Raw
    slot: int
    err: str | None
    logs: Raw


_decode_call = msgspec.json.Decoder(Call).decode
_decode_logged = msgspec.json.Decoder(_Logged).decode


def wanted_by(params: Any) -> Wanted:
    match params:
        case [{"mentions": [str(address)]}, *options] if is_address(address):
            pass
        case ["all" | "allWithVotes", *_]:
            raise Refused('the journal has only its own addresses; give {"mentions": [ADDRESS]}')
        case _:
            raise Refused('give {"mentions": [ADDRESS]}, with one address of 32 bytes in base58')
    match options:
        case [] | [None]:
            commitment = None
        case [dict(config)]:
            commitment = config.get("commitment")
        case _:
            raise Refused('after the filter, give only {"commitment": "confirmed"} or "finalized"')
    if commitment not in (None, *FEEDS):
        raise Refused(f"{quote(str(commitment))} is not journalled; use confirmed or finalized")
    return Wanted(commitment or "finalized", address)  # A node's default.


def notification(row: Row, subscription: int) -> bytes:
    event = _decode_logged(row.json)
    logs = b"[]" if bytes(event.logs) == b"null" else event.logs  # Clients insist on a list.
    return (
        b'{"jsonrpc":"2.0","method":"logsNotification","params":{"result":{"context":{"slot":%d},'
        b'"value":{"signature":%b,"err":%b,"logs":%b}},"subscription":%d}}'
    ) % (event.slot, event.signature, (event.err or "null").encode(), logs, subscription)


class Session:
    """One socket, and its subscriptions."""

    def __init__(
        self,
        socket: WebSocket[Any, Any, Any],
        journal: ServedJournal,
        cursors: CursorStore,
        consumer: str | None,
    ) -> None:
        self._socket, self._journal, self._cursors = socket, journal, cursors
        self._consumer = consumer
        self._ping: Ping = socket.scope["state"]["ping"]
        self._ids = count(1)
        self._subscriptions: dict[Wanted, Subscription] = {}
        self._tasks = asyncio.TaskGroup()
        self._has_moved = asyncio.Event()

    async def run(self) -> None:
        """Ends only by raising a group of exceptions."""
        async with self._tasks:
            self._tasks.create_task(self._acknowledge())
            while True:
                message = await self._socket.receive()
                if message["type"] != "websocket.receive":
                    raise WebSocketDisconnect(detail="closed")
                await self._answer(message.get("text") or message.get("bytes") or "")

    async def _answer(self, text: str | bytes) -> None:
        try:
            call = _decode_call(text)
        except (msgspec.ValidationError, RecursionError):
            return await self._refuse(None, INVALID_REQUEST, "send one JSON-RPC call a message")
        except (msgspec.DecodeError, UnicodeDecodeError):
            return await self._refuse(None, PARSE_ERROR, "the message is not JSON")
        if call.id is UNSET:  # Such as the `ping` with which clients keep a socket open.
            return None
        methods = {"logsSubscribe": self._subscribe, "logsUnsubscribe": self._unsubscribe}
        if call.method not in methods:
            said = f"reeflog serves only logsSubscribe; ask a node for {quote(call.method)}"
            return await self._refuse(call.id, NO_METHOD, said)
        try:
            return await methods[call.method](call)
        except ReeflogError as error:
            code = INVALID_PARAMS if isinstance(error, Refused) else SERVER_ERROR
            return await self._refuse(call.id, code, str(error))

    async def _subscribe(self, call: Call) -> None:
        wanted = wanted_by(call.params)
        if known := self._subscriptions.get(wanted):  # As a node does.
            return await self._reply(call.id, result=known.id)
        if len(self._subscriptions) >= SUBSCRIPTIONS_MAX:
            raise Refused(f"a socket may have {SUBSCRIPTIONS_MAX} subscriptions; open another")
        start = await self._journal.read(lambda reader: self._start(reader, wanted))
        if self._consumer:  # Before the reply, so that a break just after it loses nothing.
            await self._cursors.save(self._name(wanted), start)
        new = self._subscriptions[wanted] = Subscription(next(self._ids), wanted, start, start)
        await self._reply(call.id, result=new.id)
        new.task = self._tasks.create_task(self._notify(new))
        return None

    async def _unsubscribe(self, call: Call) -> None:
        for each in self._subscriptions.values():
            if call.params == [each.id] and each.task:
                each.task.cancel()
                del self._subscriptions[each.wanted]
                return await self._reply(call.id, result=True)
        raise Refused("Invalid subscription id.")

    def _start(self, reader: Reader, wanted: Wanted) -> FeedCursor:
        if not reader.db.watches(wanted.address):
            raise Refused(f"{wanted.address} is not watched; add it with `reeflog address add`")
        feed = FEEDS[wanted.commitment]
        kept = consumers.cursor_of(reader, self._name(wanted)) if self._consumer else None
        start = kept or pages.last(reader, feed)
        pages.require_valid(reader, start, feed)
        return start

    async def _notify(self, subscription: Subscription) -> None:
        address = subscription.wanted.address
        view = View(filter=Filter(address=(address,)), reverted=False)
        reading = pages.Reading(view, address, PAGE_ROWS)
        # A client drops a notification that it reads together with the reply that names its id.
        await self._round_trip()
        unread = 0
        while not self._journal.watcher.is_stopped:
            page = await pages.next_page(self._journal, subscription.sent, reading, WAIT_S)
            for row in page.batch:
                await self._socket.send_text(notification(row, subscription.id))
            subscription.sent = page.next
            if self._consumer and subscription.sent != subscription.saved:
                self._has_moved.set()
            # Or a slow client's pong would be behind so long a backlog that it never came in time.
            if (unread := unread + len(page.batch.rows)) >= PAGE_ROWS:
                await self._round_trip()
                unread = 0

    async def _acknowledge(self) -> None:
        """Find out that the client is there, and save the cursors of what it has read."""
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(PING_EVERY_S):
                    await self._has_moved.wait()
            self._has_moved.clear()
            sent = [(each, each.sent) for each in self._subscriptions.values()]
            # Twice, since a library may answer a ping before it hands over what came with it.
            await self._round_trip()
            await self._round_trip()
            await asyncio.gather(*(self._save(*each) for each in sent))
            await asyncio.sleep(SAVE_EVERY_S)

    async def _save(self, subscription: Subscription, cursor: FeedCursor) -> None:
        # A client that has unsubscribed meanwhile has thrown away what it read since.
        is_open = self._subscriptions.get(subscription.wanted) is subscription
        if self._consumer and is_open and cursor != subscription.saved:
            with suppress(StorageError):  # The next pong tries again.
                await self._cursors.save(self._name(subscription.wanted), cursor)
                subscription.saved = cursor

    async def _round_trip(self) -> None:
        async with asyncio.timeout(PONG_WAIT_S):
            await self._ping()

    def _name(self, wanted: Wanted) -> str:
        return f"{self._consumer}.{wanted.commitment}.{wanted.address}"

    async def _refuse(self, call_id: object, code: int, message: str) -> None:
        await self._reply(call_id, error={"code": code, "message": message})

    async def _reply(self, call_id: object, **body: object) -> None:
        await self._socket.send_text(msgspec.json.encode({"jsonrpc": "2.0", **body, "id": call_id}))


@websocket("/v1/solana")
async def solana(
    socket: WebSocket[Any, Any, Any],
    journal: NamedDependency[ServedJournal],
    cursors: NamedDependency[CursorStore],
) -> None:
    await socket.accept()
    reason = None
    try:
        await Session(socket, journal, cursors, socket.query_params.get("consumer")).run()
    except* TimeoutError:
        reason = f"no pong came in {PONG_WAIT_S} s"
    except* (WebSocketDisconnect, OSError):
        pass
    except* Exception as errors:
        reason = problem_of(errors.exceptions[0]).message
    if reason:
        with suppress(WebSocketDisconnect, OSError):
            cut = reason.encode()[:CLOSE_REASON_MAX_BYTES].decode(errors="ignore")
            await socket.close(CLOSE_ERROR, cut)


def check_query(query: dict[str, str]) -> None:
    """A mistyped `consumer` would otherwise start at the head after every break."""
    if query.keys() - {"token", "consumer"}:
        raise ApiError("invalid", "the query has an unknown key; give only `token` and `consumer`")
    if not _CONSUMER.fullmatch(query.get("consumer", "unnamed")):
        raise ApiError("invalid", "consumer: give 1 to 64 letters, digits, - and _")


ROUTES = [solana]
