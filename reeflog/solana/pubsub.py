"""One WebSocket subscription, from connecting to its end. Trying again is for the caller."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import msgspec
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode

from reeflog.base.keys import is_signature
from reeflog.solana.failures import StreamError
from reeflog.solana.replies import Context
from reeflog.solana.transaction import Slot, check_err

FRAME_MAX_BYTES = 8 * 2**20
FRAMES_QUEUED_MAX = 256

_SLOTS_ID = 0


class Notification(NamedTuple):
    signature: str
    slot: int
    err: Any
    logs: list[str] | None
    addresses: tuple[str, ...]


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


class _Refusal(msgspec.Struct):
    code: int = 0
    message: str = ""


class _Frame(msgspec.Struct, gc=False):
    params: _Params | None = None
    id: int | None = None
    result: int | str | None = None
    error: _Refusal | None = None


_decode = msgspec.json.Decoder(_Frame).decode


async def subscribe(
    url: str, addresses: Sequence[str], timeout_s: float
) -> AsyncGenerator[Notification | int | Notice]:
    """Yield notifications, and slots as a sign of life. Ends only by raising StreamError."""
    try:
        async with connect(
            url,
            open_timeout=timeout_s,
            close_timeout=0.2,
            compression=None,
            max_size=FRAME_MAX_BYTES,
            max_queue=FRAMES_QUEUED_MAX,
        ) as socket:
            for number, address in enumerate(addresses, start=1):
                # At the other commitments a node skips and repeats blocks.
                params = [{"mentions": [address]}, {"commitment": "confirmed"}]
                await socket.send(_request(number, "logsSubscribe", params), text=True)
            await socket.send(_request(_SLOTS_ID, "slotSubscribe", []), text=True)
            session = _Session(addresses)
            async with asyncio.timeout(timeout_s):
                early = []
                while not session.is_established:
                    early.append(session.read(await socket.recv(decode=False)))
            for item in early:
                if item is not None:
                    yield item
            while True:
                if (item := session.read(await socket.recv(decode=False))) is not None:
                    yield item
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


class _Session:
    def __init__(self, addresses: Sequence[str]) -> None:
        self._unanswered = dict(enumerate(addresses, start=1))
        self._mentions: dict[int | str | None, tuple[str, ...]] = {}

    @property
    def is_established(self) -> bool:
        return not self._unanswered

    def read(self, data: bytes) -> Notification | int | Notice | None:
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

    def _read_answer(self, frame: _Frame) -> Notice | None:
        if frame.id == _SLOTS_ID:
            return Notice.NO_SLOTS if frame.error else None
        if frame.error:
            raise StreamError("refused", f"{frame.error.message} ({frame.error.code})")
        if frame.id not in self._unanswered or frame.result is None:
            return Notice.DISCARDED
        self._mentions[frame.result] = (self._unanswered.pop(frame.id),)
        return None


def _request(number: int, method: str, params: list[Any]) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
