"""The processes around the journal, and the wires between them, without threads or sockets."""

import heapq
import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from reeflog.base.http import NoReply, Reply
from reeflog.base.keys import is_signature
from reeflog.messages import wire
from reeflog.messages.ingest import StreamState, Subscriptions
from reeflog.pipeline import records
from reeflog.pipeline.audit import work as audit
from reeflog.pipeline.balances import work as balances
from reeflog.pipeline.blocks import work as blocks
from reeflog.pipeline.history import work as history
from reeflog.pipeline.hydrate import work as hydrate
from reeflog.pipeline.ingest.outbox import Outbox
from reeflog.pipeline.ingest.stalls import WARM_UP_SLOTS
from reeflog.pipeline.probe import work as probe
from reeflog.pipeline.reorg import work as reorg
from reeflog.pipeline.seal import work as seal
from reeflog.pipeline.wallets import work as wallets
from reeflog.runtime.jobs import run
from reeflog.runtime.sockets import HEARTBEAT_S, JOURNAL
from reeflog.simnet import Node
from reeflog.solana.rpc import Rpc

JOBS = {**probe.JOBS, **audit.JOBS, **seal.JOBS, **hydrate.JOBS, **reorg.JOBS, **wallets.JOBS}
JOBS |= {**history.JOBS, **balances.JOBS}


class FakeClock:
    def __init__(self):
        self.seconds = 0.0
        self.fast_by_s = 0

    def now(self):
        return self.seconds

    def wall_ms(self):
        return 1_800_000_000_000 + int((self.seconds + self.fast_by_s) * 1000)


@dataclass
class Weather:
    """What happens to messages. A rate is a share from 0 to 1."""

    lose_rate: float = 0
    repeat_rate: float = 0
    delay_rate: float = 0
    delay_max_s: float = 3


class Network:
    """Like ZeroMQ, it keeps the order of one sender's messages to one inbox, and no other."""

    def __init__(self, clock, luck):
        self.weather = Weather()
        self._clock = clock
        self._luck = luck
        self._inboxes = defaultdict(list)
        self._last_due = defaultdict(float)
        self._serials = count()

    def send(self, sender, receiver, message, delay_s=0):
        weather, luck = self.weather, self._luck.random
        if luck() < weather.lose_rate:
            return
        for _ in range(1 + (luck() < weather.repeat_rate)):
            if luck() < weather.delay_rate:
                delay_s += luck() * weather.delay_max_s
            due = max(self._clock.now() + delay_s, self._last_due[sender, receiver])
            self._last_due[sender, receiver] = due
            entry = (due, next(self._serials), wire.encode(message))
            heapq.heappush(self._inboxes[receiver], entry)

    def receive(self, name):
        inbox, messages = self._inboxes[name], []
        while inbox and inbox[0][0] <= self._clock.now():
            messages.append(wire.decode(heapq.heappop(inbox)[2]))
        return messages


class Provider(Node):
    """A simulated node that can also be out of reach, by HTTP or by socket."""

    http_down = False
    socket_down = False
    hollow_slot = None  # The next time that this block is asked for whole, it is given as empty.

    def post(self, body):
        if self.http_down:
            raise NoReply("transport_error", "connection refused")
        response = self.handle(body)
        if response.manner:
            raise NoReply("timeout", "no whole reply in time")
        reply = Reply(response.status, response.body, response.retry_after_s)
        if self.hollow_slot and b"[%d," % self.hollow_slot in body and b'"full"' in body:
            return self._hollowed(reply)
        return reply

    def _hollowed(self, reply):
        with suppress(ValueError, KeyError, TypeError):  # It may have failed in some other way.
            answer = json.loads(reply.body)
            answer["result"]["transactions"], self.hollow_slot = [], None
            return reply._replace(body=json.dumps(answer).encode())
        return reply


class Process:
    def __init__(self, world, role):
        self.world = world
        self.role = role
        self.name = f"{role}-{next(world.pids)}"
        self._beat_at = 0.0

    def turn(self):
        if self.world.clock.now() >= self._beat_at:
            self._beat_at = self.world.clock.now() + HEARTBEAT_S
            self.send(self.heartbeat())
        for message in self.world.network.receive(self.name):
            self.obey(message)

    def send(self, message, delay_s=0):
        self.world.network.send(self.name, JOURNAL, message, delay_s)


class Worker(Process):
    """It does a task at once; the result is on its way for as long as the node's latency."""

    def __init__(self, world, role):
        super().__init__(world, role)
        self._jobs = {**JOBS, **blocks.jobs(world.path)}

    def heartbeat(self):
        return wire.Heartbeat(self.name, self.role, capacity=8)

    def obey(self, assignment):
        providers = [self.world.nodes[endpoint.name] for endpoint in assignment.endpoints]
        rpcs = [
            Rpc(endpoint, self.world.nodes[endpoint.name].post, checkpoint)
            for endpoint, checkpoint in zip(
                assignment.endpoints, assignment.checkpoints, strict=True
            )
        ]
        outcome = run(self._jobs, assignment.task, rpcs)
        calls = {rpc.endpoint.name: rpc.calls for rpc in rpcs}
        self.send(wire.TaskDone(assignment.token, outcome, calls), providers[0].faults.latency_s)


class Ingestor(Process):
    """The real outbox, fed straight from the chain."""

    def __init__(self, world):
        super().__init__(world, wire.Role.INGESTOR)
        self._outbox = Outbox(self.name, self.send)
        self._orders = None
        self._states = {}
        self._addresses, self._version = (), None

    def heartbeat(self):
        orders = self._orders
        flushed = orders and orders.draining and self._outbox.is_acknowledged
        states = tuple(StreamState(name, **state) for name, state in self._states.items())
        return wire.Heartbeat(
            self.name,
            self.role,
            streams=states,
            flushed_for=orders.epoch if flushed else None,
            addresses_version=self._version,
        )

    def obey(self, message):
        if isinstance(message, wire.Ack):
            self._outbox.acknowledge(message.number)
        elif isinstance(message, Subscriptions):
            restarted = self._orders is None or self._orders.epoch != message.epoch
            self._orders = message
            if message.addresses is not None:
                self._addresses, self._version = message.addresses, message.addresses_version
            if not message.sources:
                self._states.clear()
            self._outbox.resend(self.world.clock.now(), at_once=restarted)

    def turn(self):
        super().turn()
        self._outbox.flush(self.world.clock.now())

    def hear(self, slot, txs):
        orders = self._orders
        for source in orders.sources if orders and not orders.draining else ():
            node = self.world.nodes[source.endpoint.name]
            if source.name not in orders.cleared and source.name not in self._states:
                continue
            state = self._states.setdefault(source.name, {"connects": 0})
            if node.socket_down:
                state.update(live_since_slot=None, reason="closed")
                continue
            tip = self.world.chain.slot
            if state.get("live_since_slot") is None:
                state.update(live_since_slot=tip + WARM_UP_SLOTS, connects=state["connects"] + 1)
            state["last_slot"] = tip
            for address in self._addresses:
                for notification in node.notifications(slot, txs, address):
                    self._take(source, address, slot, **notification["value"])

    def _take(self, source, address, slot, signature, err, logs):
        if is_signature(signature):
            self._outbox.add(
                source, records.of_notification(signature, slot, err, logs, (address,))
            )
