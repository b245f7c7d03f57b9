"""The WebSocket side of a node: logsSubscribe and slotSubscribe."""

import asyncio
import itertools
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode
from websockets.protocol import State

from reeflog.simnet.jsonrpc import Call, CallError, param, read_request, success
from reeflog.simnet.keys import ADDRESS_BYTES, decode
from reeflog.simnet.node import Node
from reeflog.simnet.tx import Json, Tx

# Like a real node, drop a reader that falls this far behind, with no close frame.
BACKLOG_MAX_BYTES = 256 * 2**20


class _Filter(msgspec.Struct):
    mentions: list[str]


class _Subscription(NamedTuple):
    socket: ServerConnection
    address: str | None  # None for slots.


class PubSub:
    """Runs in the server's loop, but for `publish`. The chain's lock guards the subscriptions."""

    def __init__(self, node: Node, loop: asyncio.AbstractEventLoop) -> None:
        self.connections = 0
        self._node = node
        self._loop = loop
        self._sockets: set[ServerConnection] = set()
        self._subscriptions: dict[int, _Subscription] = {}
        self._ids = itertools.count(1)
        self._announced_slot: int | None = None

    @property
    def subscribers(self) -> int:
        with self._node.chain.lock:
            return sum(each.address is not None for each in self._subscriptions.values())

    async def serve(self, socket: ServerConnection) -> None:
        self.connections += 1
        self._sockets.add(socket)
        try:
            with suppress(ConnectionClosed):
                async for message in socket:
                    if not self._handle(socket, message):
                        break
        finally:
            self._forget(socket)

    async def drop_sockets(self) -> None:
        for socket in tuple(self._sockets):
            socket.transport.abort()
            self._forget(socket)

    def publish(self, slot: int, txs: list[Tx]) -> None:
        """Runs in the thread that moved the chain, so the faults of that moment apply."""
        node, chain = self._node, self._node.chain
        slots = []
        if slot == chain.slot != self._announced_slot and not node.faults.stall:
            self._announced_slot = slot
            slots = [{"slot": slot, "parent": chain.parent(slot), "root": chain.finalized_slot}]
        for number, (socket, address) in self._subscriptions.items():
            method = "logsNotification" if address else "slotNotification"
            if results := node.notifications(slot, txs, address) if address else slots:
                frames = _frames(
                    {
                        "jsonrpc": "2.0",
                        "method": method,
                        "params": {"result": result, "subscription": number},
                    }
                    for result in results
                )
                self._loop.call_soon_threadsafe(_write, socket, frames)

    def _handle(self, socket: ServerConnection, message: str | bytes) -> bool:
        """Answer a request, and say whether the socket stays open."""
        call = Call("", id=None)
        try:
            call = read_request(message, Call)
            with self._node.chain.lock:
                reply = success(call, self._answer(socket, call))
        except CallError as error:
            reply = error.reply(call.id)
        _write(socket, _frames([reply]))
        return not (call.method == "logsSubscribe" and self._node.faults.close_at_once)

    def _answer(self, socket: ServerConnection, call: Call) -> int | bool:
        match call.method:
            case "logsSubscribe":
                mentions = param(call, 0, _Filter).mentions
                if len(mentions) != 1:
                    raise CallError(-32602, "Invalid Request: Only 1 address supported")
                if not decode(mentions[0], ADDRESS_BYTES):
                    raise CallError(-32602, "Invalid Request: Invalid mentions provided")
                return self._subscribe(socket, mentions[0])
            case "slotSubscribe":
                return self._subscribe(socket, None)
            case "logsUnsubscribe" | "slotUnsubscribe":
                number = param(call, 0, int)
                held = self._subscriptions.get(number)
                if held is None or held.socket is not socket:
                    raise CallError(-32602, "Invalid subscription id.")
                del self._subscriptions[number]
                return True
        raise CallError(-32601)

    def _subscribe(self, socket: ServerConnection, address: str | None) -> int:
        if refusal := self._node.faults.refuse_subscription:
            raise CallError(-32603, refusal)
        if address in self._node.faults.refused_addresses:
            raise CallError(-32602, f"Invalid params: subscribing to {address} is not allowed")
        wanted = _Subscription(socket, address)
        held = (number for number, each in self._subscriptions.items() if each == wanted)
        number = next(held, None) or next(self._ids)  # Asking twice makes one subscription.
        self._subscriptions[number] = wanted
        return number

    def _forget(self, socket: ServerConnection) -> None:
        self._sockets.discard(socket)
        with self._node.chain.lock:
            self._subscriptions = {
                number: each
                for number, each in self._subscriptions.items()
                if each.socket is not socket
            }


def _frames(messages: Iterable[Json]) -> bytes:
    # A block goes out in one write: a send for each notification would cost a system call each.
    return b"".join(
        Frame(Opcode.TEXT, msgspec.json.encode(message)).serialize(mask=False)
        for message in messages
    )


def _write(socket: ServerConnection, frames: bytes) -> None:
    transport = socket.transport
    if socket.state is not State.OPEN or transport.is_closing():
        return
    if transport.get_write_buffer_size() > BACKLOG_MAX_BYTES:
        transport.abort()
    else:
        transport.write(frames)
