"""The subscription against the simulated node."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import aclosing

import pytest

from reeflog.base.errors import Refused
from reeflog.pipeline.records import of_transaction
from reeflog.simnet import PROGRAM, Chain, Node, Replay, Traffic, Tx, address, keys
from reeflog.simnet.geyser import Geyser
from reeflog.solana.yellowstone.stream import subscribe
from tests.solana.yellowstone.support import TOKEN, over_json, read, result
from tests.support.waiting import until


@pytest.fixture
def chain():
    return Chain(skip_rate=0)


@pytest.fixture
def geyser(chain):
    with Geyser(Node(chain)) as geyser:
        yield geyser


def land(chain, *txs):
    for tx in txs:
        chain.submit(tx)
    chain.advance()
    return txs


def names(items):
    return [item if isinstance(item, int) else item.signature for item in items]


def follow(geyser, act, count, from_slot=None):
    """The first items of a subscription, with `act` done once it stands."""

    async def take():
        async with aclosing(subscribe(geyser.url, None, [PROGRAM], from_slot, 60)) as stream:
            return [await anext(stream) for _ in range(count)]

    async def run():
        taking = asyncio.create_task(take())
        await asyncio.to_thread(until, lambda: geyser.subscribers)
        act()
        return await taking

    return names(asyncio.run(run()))


def test_a_replay_runs_into_the_live_blocks_with_only_what_mentions_the_address(chain, geyser):
    traffic = Traffic()
    too_old, replayed, live = (traffic.make(PROGRAM) for _ in range(3))
    land(chain, too_old)
    land(chain, traffic.make(address("another program")), replayed)
    heard = follow(geyser, lambda: land(chain, live), 4, from_slot=1002)
    assert heard == [replayed.signature, 1002, live.signature, 1003]
    assert geyser.subscriptions == [1002]
    until(lambda: not geyser.subscribers)


def test_a_phantom_confirms_no_slot_and_a_lost_notification_is_still_sent(chain, geyser):
    traffic = Traffic()
    phantom, unnotified = traffic.make(PROGRAM), traffic.make(PROGRAM)

    def act():
        chain.phantom(phantom)
        chain.submit(unnotified, notify=False)
        chain.advance()

    assert follow(geyser, act, 3) == [phantom.signature, unnotified.signature, 1001]


def test_repeated_content_goes_out_under_its_own_signature_and_place(chain, geyser):
    replay = Replay([result()], cycle=True)
    txs = [*land(chain, replay.next(), replay.next()), *land(chain, replay.next())]
    loaded_key = txs[0].keys[-1]
    items, _ = read(geyser.url, None, [loaded_key], 1001, each=lambda item: item == 1002)
    copies = [of_transaction(item) for item in items if not isinstance(item, int)]
    assert copies == [over_json(tx.result()) for tx in txs]


def test_a_replay_may_be_accepted_and_ignored(chain, geyser):
    geyser.faults.ignore_from_slot = True
    land(chain, Traffic().make(PROGRAM))
    assert follow(geyser, chain.advance, 1, from_slot=1001) == [1002]


@pytest.mark.parametrize(
    ("replay_slots", "words"), [(0, "from_slot is not supported"), (5, "last available: 995")]
)
def test_a_replay_may_be_refused(geyser, replay_slots, words):
    geyser.faults.replay_slots = replay_slots
    _, error = read(geyser.url, from_slot=994)
    assert error.reason == "replay_refused" and words in error.detail


def test_a_reader_that_falls_behind_is_dropped(chain, geyser):
    geyser.faults.backlog_max = 5
    bulky = Traffic().make(PROGRAM, logs=["x" * 2**20]).content

    def stop_reading(_):
        for number in range(1000):
            if not geyser.subscribers:
                break
            land(chain, Tx(keys.signature(str(number)), bulky))

    _, error = read(geyser.url, None, [PROGRAM], 1000, each=stop_reading)
    assert error.reason == "lagged"


@pytest.mark.parametrize("token", [None, "wrong"])
def test_a_wrong_or_missing_token_is_refused(geyser, token):
    geyser.token = TOKEN
    _, error = read(geyser.url, token)
    assert str(error) == "unauthenticated: UNAUTHENTICATED: No valid auth token"
    assert (geyser.attempts, geyser.subscriptions) == (1, [])


def test_a_port_in_use_is_refused(chain, geyser):
    with pytest.raises(Refused, match="choose another port"):
        Geyser(Node(chain), int(geyser.url.rpartition(":")[2]))


FIRST_SLOT = """
import asyncio, sys
from reeflog.solana.yellowstone.stream import subscribe

async def first():
    async for slot in subscribe(sys.argv[1], sys.argv[2], ["any"], 1000, 60):
        return slot

print(asyncio.run(first()))
"""


def test_tls_needs_a_trusted_certificate(chain, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=simnet"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*make.split(), *files], check=True, capture_output=True)
    tls = key.read_bytes(), certificate.read_bytes()
    with Geyser(Node(chain), token=TOKEN, tls=tls) as geyser:
        _, error = read(geyser.url, TOKEN)
        assert (error.reason, geyser.attempts) == ("transport_error", 0)
        assert "CERTIFICATE_VERIFY_FAILED" in error.detail
        # gRPC reads its roots once in a process.
        trusting = os.environ | {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(certificate)}
        reader = [sys.executable, "-c", FIRST_SLOT, geyser.url, TOKEN]
        assert subprocess.check_output(reader, env=trusting, text=True) == "1000\n"


def test_the_simnet_command_serves_grpc():
    command = [sys.executable, "-m", "reeflog", "simnet", "--port=0", "--grpc-port=0", "--rate=50"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as node:
        try:
            where = json.loads(node.stdout.readline())
            items, _ = read(where["grpc"], None, [PROGRAM], each=lambda it: type(it) is not int)
        finally:
            node.terminate()
    assert PROGRAM in items[-1].keys
    assert node.returncode == 0
