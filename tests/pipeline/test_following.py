"""A follower against the simulated node's socket and gRPC server, and the journal's orders."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from reeflog.base.settings import Endpoint
from reeflog.journal import addresses, snapshot
from reeflog.messages.commands import Unwatch, Watch
from reeflog.messages.ingest import Refusal, Stream, Subscriptions
from reeflog.messages.wire import Heartbeat, Role
from reeflog.pipeline.ingest.follower import Follower
from reeflog.pipeline.ingest.refusals import culprits
from reeflog.simnet import PROGRAM, address
from reeflog.simnet.geyser import Geyser
from reeflog.solana import pubsub
from reeflog.solana.failures import StreamError
from tests.solana.yellowstone.support import read

OTHER, BANNED = address("other"), address("banned")


class Following:
    def __init__(self, stack, transport):
        self.stack, self.records, self.transport = stack, [], transport
        self.geyser = stack.cleanup.enter_context(Geyser(stack.node))
        endpoint = Endpoint(rpc=stack.rpc, ws=stack.server.ws_url, grpc=self.geyser.url)
        self.source = Stream("a", transport, endpoint)

    def run(self, script, *watched):
        async def main():
            tip = self.stack.chain.slot
            orders = Subscriptions("", (), (), tip, watched, 30, 30, 0, False, "", tip + 20_000)
            self.follower = Follower(self.source, orders, self._deliver, lambda: None)
            async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
                task = tasks.create_task(self.follower.run())
                await script()
                task.cancel()

        asyncio.run(main())

    @property
    def state(self):
        return self.follower.state()

    def watch(self, *watched):
        self.follower.instruct(replace(self.follower.orders, addresses=watched))

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.02)

    async def hears(self, mentioned):
        def heard():
            self.stack.chain.submit(self.stack.traffic.make(mentioned))
            self.stack.chain.advance()
            return any(mentioned in record.addresses for record in self.records)

        self.records.clear()
        await self.until(heard)

    def _deliver(self, _, record):
        self.records.append(record)
        return True


@pytest.fixture(params=["ws", "grpc"])
def following(request, stack):
    return Following(stack, request.param)


def test_addresses_come_and_go_on_one_connection(following, stack):
    async def script():
        await following.hears(PROGRAM)
        for watched in [(PROGRAM, OTHER), (OTHER,), (PROGRAM,)]:
            following.watch(*watched)
            await following.hears(watched[-1])
            if following.transport == "ws":
                await following.until(lambda now=watched: stack.server.subscribers == len(now))

    following.run(script, PROGRAM)
    assert (following.state.connects, following.state.failures) == (1, 0)
    assert stack.server.connections + following.geyser.attempts == 1


@pytest.mark.parametrize("at_first", [True, False])
def test_a_refused_address_is_named_and_the_rest_go_on(following, stack, at_first):
    stack.faults.refused_addresses = {BANNED}

    async def script():
        await following.hears(PROGRAM)
        following.watch(BANNED, PROGRAM)
        await following.until(lambda: following.state.refused)
        following.watch(BANNED, PROGRAM, OTHER)
        await following.hears(OTHER)
        await following.hears(PROGRAM)

    following.run(script, *[BANNED] * at_first, PROGRAM)
    assert following.state.refused.addresses == (BANNED,)
    assert "not allowed" in following.state.refused.detail
    attempts = stack.server.connections + following.geyser.attempts
    assert attempts == {"ws": 1, "grpc": 2}[following.transport]


def test_a_socket_is_asked_again_for_a_refused_address(stack, monkeypatch):
    monkeypatch.setattr(pubsub, "ASK_AGAIN_S", 0.2)
    following = Following(stack, "ws")
    stack.faults.refused_addresses = {BANNED}

    async def script():
        await following.until(lambda: following.state.refused)
        stack.faults.refused_addresses = set()
        await following.hears(BANNED)

    following.run(script, BANNED, PROGRAM)
    assert (following.state.refused, stack.server.connections) == (None, 1)


def test_a_filter_with_nothing_left_is_not_tried_until_there_is_another_address(stack):
    following = Following(stack, "grpc")
    stack.faults.refused_addresses = {BANNED}

    async def script():
        await following.until(lambda: following.state.reason == "filter_refused")
        await asyncio.sleep(0.4)  # Past the first back-off.
        following.watch(BANNED, PROGRAM)
        await following.hears(PROGRAM)

    following.run(script, BANNED)
    assert following.geyser.attempts == 2


@pytest.mark.parametrize(
    ("detail", "accepted", "blamed"),
    [
        ("Pubkey B in filters is not allowed", "", "B"),
        ("Max amount of Pubkeys reached, only 2 allowed", "C", "B"),
        ("not on this plan", "AB", "C"),
        ("not on this plan", "ABC", "ABC"),
    ],
)
def test_what_is_left_out_of_a_refused_filter(detail, accepted, blamed):
    assert culprits(detail, "ABC", accepted) == list(blamed)


def test_a_far_future_slot_is_discarded_and_many_are_another_cluster(following, stack):
    async def script():
        await following.hears(PROGRAM)
        stack.chain.advance()
        slot = stack.chain.slot
        await following.until(lambda: following.state.last_slot == slot)

        stack.chain.slot += 500_000
        stack.land()
        await following.until(lambda: following.state.discarded == 2)  # It, and its slot.
        assert (following.state.last_slot, following.state.failures) == (slot, 0)

        await following.until(lambda: stack.land() and following.state.failures)
        assert (following.state.last_slot, following.state.reason) == (slot, "wrong_cluster")
        assert max(record.slot for record in following.records) <= slot

    following.run(script, PROGRAM)


def test_a_stream_that_comes_back_below_the_finalized_tip_waits_for_a_probe(following, stack):
    async def script():
        await following.hears(PROGRAM)
        following.records.clear()
        stack.chain.roll_back(stack.chain.slot - 300)
        following.follower._interrupt(StreamError("lagged", "as when the validator is reset"))
        await following.until(
            lambda: following.records or (stack.land() and following.state.reason == "went_back")
        )
        assert not following.records

        following.follower.instruct(replace(following.follower.orders, tip_slot=stack.chain.slot))
        await following.hears(PROGRAM)

    stack.chain.advance(400)
    following.run(script, PROGRAM)


def test_grpc_offers_no_compression():
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        pool.submit(read, f"http://127.0.0.1:{server.getsockname()[1]}")
        with server.accept()[0] as peer:
            peer.sendall(bytes([0, 0, 0, 4, 0, 0, 0, 0, 0]))  # An empty SETTINGS frame.
            seen = b""
            while b"reeflog" not in seen:  # The name of the filter.
                seen += peer.recv(4096) or pytest.fail("it hung up")
    assert b"identity" in seen and b"gzip" not in seen


def test_the_list_is_read_and_sent_only_when_it_changes(world, monkeypatch):
    reads, lists = [], []
    streamed, ingestor = addresses.streamed, world.processes[Role.INGESTOR]
    obey = ingestor.obey
    world.settle()
    monkeypatch.setattr(addresses, "streamed", lambda db: reads.append(1) or streamed(db))
    ingestor.obey = lambda m: (
        obey(m) or (isinstance(m, Subscriptions) and lists.append(m.addresses))
    )
    gaps = world.status()["gaps"]
    world.run(5)
    assert (set(lists), reads) == ({None}, [])

    world.submit(Watch([OTHER]))
    world.run(5)
    assert ({*lists} - {None}, lists[-1], reads) == ({tuple(sorted([PROGRAM, OTHER]))}, None, [1])
    assert world.status()["gaps"] == gaps

    world.kill(Role.INGESTOR)
    world.run(5)
    world.land(1, OTHER)
    assert [row["source"] for row in world.rows()] == ["ws"]


def test_with_no_streamed_address_there_is_no_stream_and_no_gap(make_world, monkeypatch):
    streamed = addresses.streamed
    monkeypatch.setattr(addresses, "streamed", lambda db: tuple({*streamed(db)} - {PROGRAM}))
    world = make_world()
    world.start_journal()
    world.run(10)
    assert (world.status()["gaps"], world.log("stream.connected")) == (0, [])
    assert world.engine.streams.subscriptions(False).sources == ()
    assert snapshot.read(world.db).streams == []

    world.submit(Watch([OTHER]))
    world.until(lambda: world.log("stream.connected"))
    assert world.status()["gaps"] == 0

    world.node.socket_down = True
    world.until(lambda: world.status()["gaps_open"])
    world.submit(Unwatch([OTHER]))
    world.until(lambda: not world.status()["gaps_open"])


def test_a_refusal_is_logged_once_and_its_address_cannot_stall_the_stream(world):
    state = replace(world.engine.streams.states["primary/ws"], refused=Refusal((PROGRAM,), "no"))
    ingestor = world.processes[Role.INGESTOR]
    ingestor.heartbeat = lambda: Heartbeat(ingestor.name, Role.INGESTOR, streams=(state,))
    world.land(20, notify=False)
    world.settle()
    assert world.engine.streams.subscriptions(False).busy_slot == 0
    assert world.log("stream.refused") == [
        {"stream": "primary/ws", "addresses": 1, "address": PROGRAM, "detail": "no"}
    ]
