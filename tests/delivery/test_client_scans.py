"""The client's calls that ask a node, against the simulated one."""

import pytest

from reeflog import Incomplete, Mailbox, Refused
from reeflog.journal import database
from reeflog.simnet import PROGRAM, Chain, Node, Server, Traffic
from tests.support.journals import rows


@pytest.fixture
def server():
    with Server(Node(Chain())) as server:
        yield server


@pytest.fixture
def mailbox(server, tmp_path):
    path = str(tmp_path / "reeflog.db")
    database.create(path, PROGRAM, since_slot=server.node.chain.slot)
    return Mailbox(path, rpc=server.rpc_url)


def test_verify_finds_holes_repair_fills_them_and_hydrate_lifts_the_hold(server, mailbox):
    chain, traffic = server.node.chain, Traffic()
    signatures = [chain.submit(traffic.make(PROGRAM)).signature for _ in range(3)]
    chain.finalize()
    assert mailbox.verify()["missing_count"] == 3
    assert mailbox.repair()["filled"] == 3
    assert mailbox.verify()["missing_count"] == 0
    assert [batch.hold.seq for batch in mailbox.events("a")] == [1]
    assert mailbox.hydrate(accounts=True)["pending_left"] == 0
    assert [event.signature for event in rows(mailbox.events("a"))] == signatures


def test_an_incomplete_scan_raises_with_its_report(server, mailbox):
    server.node.chain.finalize()
    server.node.script("getSignaturesForAddress", *[-32602] * 20)
    with pytest.raises(Incomplete, match="verify is incomplete: getSignaturesForAddress") as raised:
        mailbox.verify()
    assert raised.value.report["complete"] is False


def test_a_bad_number_or_url_is_refused_before_any_call(server, mailbox):
    for call, words in [
        (lambda: mailbox.verify(pages=-1), "pages is -1"),
        (lambda: mailbox.repair(since_slot=1.5), "since_slot is 1.5"),
        (lambda: mailbox.hydrate(limit="9"), "limit is '9'"),
        (lambda: Mailbox(mailbox.db, rpc=server.ws_url), "cannot be dialled"),
    ]:
        with pytest.raises(Refused, match=words):
            call()
    assert not server.node.calls
