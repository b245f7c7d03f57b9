"""The Yellowstone gRPC side of a node. It needs the `grpc` extra."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty, SimpleQueue
from typing import Self

import grpc

from reeflog.base.errors import Refused
from reeflog.simnet.node import Node
from reeflog.simnet.protobuf import Encoder
from reeflog.simnet.server import HOST
from reeflog.simnet.tx import Tx
from reeflog.solana.yellowstone import geyser_pb2 as wire

SUBSCRIBERS_MAX = 32
PING_EVERY_S = 10

_PING = wire.Update(ping=wire.Ping()).SerializeToString()

_Ending = tuple[grpc.StatusCode, str]
_LAGGED: _Ending = grpc.StatusCode.INTERNAL, "lagged to send an update"
_SHUTDOWN: _Ending = grpc.StatusCode.UNAVAILABLE, "server is shutting down"


@dataclass(slots=True)
class GeyserFaults:
    """The defaults are a sound server. Any field may be changed while it runs."""

    backlog_max: int = 250_000  # A reader with more updates than this waiting is dropped.
    replay_slots: int = 150  # How far back `from_slot` may reach. With 0, any is refused.
    ignore_from_slot: bool = False  # Accept it, and start at the head.
    stall: bool = False  # Pings go on; blocks are lost.


class _Reader:
    """One subscription. Its outbox holds encoded updates, transactions to encode, and the end."""

    def __init__(self, request: wire.Request, node: Node) -> None:
        self._node = node
        self.outbox: SimpleQueue[bytes | Tx | None] = SimpleQueue()
        self.ending: _Ending | None = None
        self.set_filters(request)

    def set_filters(self, request: wire.Request) -> None:
        self._filters = [frozenset(each.account_include) for each in request.transactions.values()]
        self._wants_slots = bool(request.slots)
        for address in self._node.faults.refused_addresses:
            if any(address in wanted for wanted in self._filters):
                cause = f"failed to create filter: Pubkey {address} in filters is not allowed"
                self.drop((grpc.StatusCode.INVALID_ARGUMENT, cause))

    def offer(self, txs: Iterable[Tx], confirmed_slot: int | None) -> None:
        for tx in txs:
            if tx.signature in self._node.faults.unlisted:
                continue
            if any(not wanted or not wanted.isdisjoint(tx.keys) for wanted in self._filters):
                self.outbox.put(replace(tx))  # A fork may move the original while this waits.
        if confirmed_slot is not None and self._wants_slots:
            status = wire.SlotUpdate(slot=confirmed_slot, status=wire.CONFIRMED)
            self.outbox.put(wire.Update(slot=status).SerializeToString())

    def drop(self, ending: _Ending) -> None:
        self.ending = ending
        self.outbox.put(None)

    def listen(self, requests: Iterator[wire.Request]) -> None:
        with suppress(grpc.RpcError):
            for request in requests:
                if request.HasField("ping"):
                    self.outbox.put(wire.Update(pong=request.ping).SerializeToString())
                else:
                    self.set_filters(request)


class Geyser:
    """Serves confirmed blocks inside a `with` block. `tls` is a PEM key and its certificate."""

    def __init__(
        self,
        node: Node,
        port: int = 0,
        token: str | None = None,
        tls: tuple[bytes, bytes] | None = None,
    ) -> None:
        self.faults = GeyserFaults()
        self.token = token
        self.attempts = 0  # Calls so far, those with a wrong token too.
        self.subscriptions: list[int | None] = []  # The `from_slot` of each, refused or not.
        self._node = node
        self._chain = node.chain
        self._readers: set[_Reader] = set()  # Guarded by the chain's lock.
        self._encoder = Encoder()
        handler: grpc.RpcMethodHandler[wire.Request, bytes]
        handler = grpc.stream_stream_rpc_method_handler(self._serve, wire.Request.FromString)
        self._server = grpc.server(
            ThreadPoolExecutor(SUBSCRIBERS_MAX, "simnet-geyser"),
            [grpc.method_handlers_generic_handler("geyser.Geyser", {"Subscribe": handler})],
            options=[("grpc.so_reuseport", 0)],
            maximum_concurrent_rpcs=SUBSCRIBERS_MAX,
        )
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self._listen(port, tls)}"

    def __enter__(self) -> Self:
        self._unsubscribe = self._chain.subscribe(self._publish)
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._unsubscribe()
        self._server.stop(0).wait()

    @property
    def subscribers(self) -> int:
        """The live subscriptions."""
        return len(self._readers)

    def drop_readers(self, lagged: bool = False) -> None:
        """End every stream, as in a restart or as too slow. What was waiting to go is lost."""
        with self._chain.lock:
            while self._readers:
                self._readers.pop().drop(_LAGGED if lagged else _SHUTDOWN)

    def _listen(self, port: int, tls: tuple[bytes, bytes] | None) -> int:
        address = f"{HOST}:{port}"
        try:
            if tls:
                return self._server.add_secure_port(address, grpc.ssl_server_credentials([tls]))
            return self._server.add_insecure_port(address)
        except RuntimeError:
            raise Refused(f"cannot listen on {address}; choose another port") from None

    def _publish(self, slot: int, notified: list[Tx]) -> None:
        if self.faults.stall or not self._readers:
            return
        # A block goes out whole, even what a socket is not told of. A phantom confirms no slot.
        is_phantom = bool(notified) and self._chain.find(notified[0].signature) is not notified[0]
        txs, confirmed_slot = (notified, None) if is_phantom else (self._chain.block(slot), slot)
        for reader in tuple(self._readers):
            reader.offer(txs, confirmed_slot)
            if reader.outbox.qsize() > self.faults.backlog_max:
                self._readers.remove(reader)
                reader.drop(_LAGGED)

    def _serve(
        self, requests: Iterator[wire.Request], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        with self._chain.lock:
            self.attempts += 1
        if self.token and dict(context.invocation_metadata()).get("x-token") != self.token:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "No valid auth token")
        yield _PING
        reader = self._admit(next(requests, wire.Request()), context)
        try:
            if not context.add_callback(lambda: reader.outbox.put(None)):
                return
            threading.Thread(target=reader.listen, args=[requests], daemon=True).start()
            yield from self._updates(reader)
        finally:
            with self._chain.lock:
                self._readers.discard(reader)
        if reader.ending:
            context.abort(*reader.ending)

    def _admit(self, request: wire.Request, context: grpc.ServicerContext) -> _Reader:
        if request.commitment != wire.CONFIRMED:
            context.abort(grpc.StatusCode.UNIMPLEMENTED, "only commitment confirmed is simulated")
        chain, reader = self._chain, _Reader(request, self._node)
        from_slot = request.from_slot if request.HasField("from_slot") else None
        with chain.lock:
            self.subscriptions.append(from_slot)
            if reader.ending:
                context.abort(*reader.ending)
            if from_slot is not None and not self.faults.ignore_from_slot:
                self._require_kept(from_slot, context)
                for slot in filter(chain.has_block, range(from_slot, chain.slot + 1)):
                    reader.offer(chain.block(slot), slot)
            self._readers.add(reader)
        return reader

    def _require_kept(self, from_slot: int, context: grpc.ServicerContext) -> None:
        if not self.faults.replay_slots:
            context.abort(grpc.StatusCode.INTERNAL, "from_slot is not supported")
        if from_slot < (oldest := self._chain.slot - self.faults.replay_slots):
            context.abort(
                grpc.StatusCode.OUT_OF_RANGE,
                f"broadcast from {from_slot} is not available, last available: {oldest}",
            )

    def _updates(self, reader: _Reader) -> Iterator[bytes]:
        while not reader.ending:
            try:
                item = reader.outbox.get(timeout=PING_EVERY_S)
            except Empty:
                item = _PING
            if item is None:
                return
            yield self._encoder.encode(item) if isinstance(item, Tx) else item
