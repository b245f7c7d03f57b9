"""One WebSocket subscription, from connecting to its end. Trying again is for the caller."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import count
from typing import Any, NamedTuple

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode

from reeflog.base.keys import is_signature
from reeflog.solana.failures import StreamError
from reeflog.solana.replies import Context, Error
from reeflog.solana.transaction import Slot, check_err

FRAME_MAX_BYTES = 8 * 2**20
FRAMES_QUEUED_MAX = 256
ASK_AGAIN_S = 300  # For an address that was refused.

_SLOTS_ID = 0


class Notification(NamedTuple):
    signature: str
    slot: int
    err: Any
    logs: list[str] | None
    addresses: tuple[str, ...]


class Refusals(NamedTuple):
    """All the addresses that are now refused, each with the node's words."""

    details: dict[str, str]


class Notice(Enum):
    DISCARDED = auto()  # A frame that cannot be an event.
    NO_SLOTS = auto()  # The node offers no slot notifications, so silence means nothing.


class _Value(msgspec.Struct, gc=False):
    signature: str
    err: Any
    logs: list[str] | None = None

    def __post_init__(self) -> None:
        if self.err is not None:
            check_err(self.err)


class _Result(msgspec.Struct, gc=False):
    context: Context | None = None
    value: _Value | None = None
    slot: Slot | None = None


class _Params(msgspec.Struct, gc=False):
    subscription: int | str
    result: _Result


class _Frame(msgspec.Struct, gc=False):
    params: _Params | None = None
    id: int | None = None
    result: bool | int | str | None = None
    error: Error | None = None


_decode = msgspec.json.Decoder(_Frame).decode


async def subscribe(
    url: str, addresses: Sequence[str], timeout_s: float, changes: asyncio.Queue[Sequence[str]]
) -> AsyncGenerator[Notification | int | Notice | Refusals]:
    """Yield notifications, and slots as a sign of life. Ends only by raising StreamError.

    Each list put into `changes` replaces `addresses`, on the same connection.
    """
    try:
        async with connect(
            url,
            open_timeout=timeout_s,
            close_timeout=0.2,
            compression=None,
            max_size=FRAME_MAX_BYTES,
            max_queue=FRAMES_QUEUED_MAX,
        ) as socket:
            session = _Session()
            for request in [*session.follow(addresses), _request(_SLOTS_ID, "slotSubscribe", [])]:
                await socket.send(request, text=True)
            async with asyncio.timeout(timeout_s):
                early = []
                while not session.is_established:
                    early.append(session.read(await socket.recv(decode=False)))
            asking = asyncio.create_task(_keep_asking(socket, session, addresses, changes))
            try:
                for item in early:
                    if item is not None:
                        yield item
                while True:
                    if (item := session.read(await socket.recv(decode=False))) is not None:
                        yield item
            finally:
                asking.cancel()
    except ConnectionClosed as error:
        if error.sent and error.sent.code == CloseCode.MESSAGE_TOO_BIG:
            raise StreamError("too_large", f"a frame is past {FRAME_MAX_BYTES >> 20} MiB") from None
        raise StreamError("closed", str(error)) from None
    except InvalidStatus as error:
        raise StreamError("refused", f"HTTP {error.response.status_code}") from None
    except TimeoutError:
        raise StreamError("timeout", f"no answer in {timeout_s:g} s") from None
    except (OSError, WebSocketException, ValueError) as error:
        raise StreamError("transport_error", str(error)) from None


async def _keep_asking(
    socket: ClientConnection,
    session: "_Session",
    addresses: Sequence[str],
    changes: asyncio.Queue[Sequence[str]],
) -> None:
    with suppress(ConnectionClosed):  # The reader says why.
        while True:
            try:
                async with asyncio.timeout(ASK_AGAIN_S):
                    addresses = await changes.get()
            except TimeoutError:
                session.forget_failures()
            for request in session.follow(addresses):
                await socket.send(request, text=True)


class _Session:
    """Which address has which subscription. A node answers requests in the order of asking."""

    def __init__(self) -> None:
        self._numbers = count(_SLOTS_ID + 1)
        self._asked: set[str] = set()  # Subscribed, refused or unanswered.
        self._unanswered: dict[int, str] = {}
        self._leaving: dict[int, int | str] = {}
        self._mentions: dict[int | str, tuple[str]] = {}
        self._refused: dict[str, str] = {}
        self._told: dict[str, str] = {}

    @property
    def is_established(self) -> bool:
        return not self._unanswered

    def follow(self, addresses: Sequence[str]) -> list[bytes]:
        """The requests that make these the subscribed addresses."""
        wanted = frozenset(addresses)
        requests = []
        leaving = set(self._leaving.values())
        for subscription, (address,) in self._mentions.items():
            if address not in wanted and subscription not in leaving:
                self._asked.discard(address)
                self._leaving[number := next(self._numbers)] = subscription
                requests.append(_request(number, "logsUnsubscribe", [subscription]))
        for address in self._refused.keys() - wanted:
            self._asked.discard(address)
            del self._refused[address]
        for address in addresses:
            if address not in self._asked:
                self._asked.add(address)
                self._unanswered[number := next(self._numbers)] = address
                # At the other commitments a node skips and repeats blocks.
                params = [{"mentions": [address]}, {"commitment": "confirmed"}]
                requests.append(_request(number, "logsSubscribe", params))
        return requests

    def forget_failures(self) -> None:
        self._asked -= {*self._refused, *self._unanswered.values()}
        self._unanswered.clear()

    def read(self, data: bytes) -> Notification | int | Notice | Refusals | None:
        try:
            frame = _decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return Notice.DISCARDED
        if frame.params is None:
            return self._read_answer(frame)
        result = frame.params.result
        if result.slot is not None:
            return result.slot
        value, addresses = result.value, self._mentions.get(frame.params.subscription)
        if not (value and result.context and addresses and is_signature(value.signature)):
            return Notice.DISCARDED
        return Notification(value.signature, result.context.slot, value.err, value.logs, addresses)

    def _read_answer(self, frame: _Frame) -> Notice | Refusals | None:
        if frame.id == _SLOTS_ID:
            return Notice.NO_SLOTS if frame.error else None
        words = f"{frame.error.message} ({frame.error.code})" if frame.error else None
        if frame.id in self._leaving:
            self._mentions.pop(self._leaving.pop(frame.id), None)
        elif frame.id in self._unanswered and words:
            self._refused[self._unanswered.pop(frame.id)] = words
        elif frame.id in self._unanswered and frame.result is not None:
            address = self._unanswered.pop(frame.id)
            self._mentions[frame.result] = (address,)
            self._refused.pop(address, None)
        elif words:
            raise StreamError("refused", words)
        else:
            return Notice.DISCARDED
        if self._unanswered or self._refused == self._told:
            return None
        if self._refused and not self._mentions:
            raise StreamError("refused", next(iter(self._refused.values())))
        self._told = dict(self._refused)
        return Refusals(self._told)


def _request(number: int, method: str, params: list[Any]) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
