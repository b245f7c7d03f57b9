import asyncio
from contextlib import suppress

import pytest

from reeflog.base.settings import Endpoint
from reeflog.messages.ingest import Stream, Subscriptions, TxRecord
from reeflog.pipeline.ingest import follower, outbox
from reeflog.pipeline.ingest.outbox import Outbox
from reeflog.pipeline.ingest.stalls import StallDetector
from reeflog.simnet import PROGRAM, Faults

SOURCE = Stream("a/ws", "ws", Endpoint(rpc="http://node.test"))


def copy(number):
    return TxRecord(str(number), number, None, (PROGRAM,), b"logs", False)


def slots(submit):
    return [each.slot for each in submit.results[0].records]


@pytest.mark.parametrize("limit", ["BATCHES_IN_FLIGHT", "EVENTS_IN_FLIGHT"])
def test_a_batch_grows_while_others_await_their_commit_and_is_kept_until_acknowledged(
    monkeypatch, limit
):
    monkeypatch.setattr(outbox, limit, 2)
    sent = []
    box = Outbox("ingestor", sent.append)
    for number in range(5):
        box.add(SOURCE, copy(number))
        box.flush(now=0)
    assert list(map(slots, sent)) == [[0], [1]]

    box.acknowledge(sent[0].number)
    box.flush(now=0)
    box.resend(now=0.1, at_once=False)
    assert list(map(slots, sent[2:])) == [[2, 3, 4]]

    box.resend(now=0.1, at_once=True)
    assert sent[3:] == sent[1:3]


def test_a_full_buffer_drops_and_says_so_until_there_is_room(monkeypatch):
    monkeypatch.setattr(outbox, "BUFFER_MAX_BYTES", 1000)
    sent = []
    box = Outbox("ingestor", sent.append)
    assert [box.add(SOURCE, copy(number)) for number in range(5)] == [True] * 3 + [False] * 2
    box.flush(now=0)
    box.acknowledge(sent[0].number)
    assert box.add(SOURCE, copy(5))


def test_slots_alone_are_life_unless_the_audit_lists_what_the_socket_never_brought():
    pulse = StallDetector()
    for slot in range(100, 200):
        pulse.hear(slot, is_event=False)
        assert pulse.beat(stall_s=3, busy_slot=90) is None
    assert "the audit lists many" in pulse.beat(stall_s=3, busy_slot=150)


def test_silence_is_a_stall_only_from_a_node_that_offers_slots():
    offering, lacking = StallDetector(), StallDetector()
    lacking.expects_slots = False
    assert [bool(offering.beat(2, 0)) for _ in range(3)] == [False, False, True]
    assert not any(lacking.beat(2, 0) for _ in range(10))


def test_a_socket_that_accepts_and_closes_does_not_reset_the_back_off(make_stack, monkeypatch):
    stack = make_stack(faults=Faults(close_at_once=True))
    endpoint = Endpoint(rpc=stack.rpc, ws=stack.server.ws_url)
    orders = Subscriptions("epoch", (), (), None, (PROGRAM,), 30, 30, 0, False)
    waits = []

    class Enough(Exception):
        pass

    class Instant:
        def __getattr__(self, name):
            return getattr(asyncio, name)

        async def sleep(self, seconds):
            waits.append(seconds)
            if len(waits) == 6:
                raise Enough

    monkeypatch.setattr(follower, "asyncio", Instant())
    following = follower.Follower(Stream("a/ws", "ws", endpoint), orders, print, lambda: None)
    with suppress(Enough):
        asyncio.run(following.run())
    assert waits == sorted(waits)
    assert waits[-1] > 5
    assert following.state().failures == 6
