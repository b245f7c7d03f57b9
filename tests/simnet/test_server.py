import gzip
import json
from contextlib import closing
from http.client import HTTPConnection

import pytest
from solders.rpc import responses
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK
from websockets.sync.client import connect

from reeflog.base.errors import Refused
from reeflog.simnet import PROGRAM, Server, address
from tests.simnet.support import land, request
from tests.support.waiting import until

WAIT_S = 60
LOGS = "logsSubscribe", {"mentions": [PROGRAM]}, {"commitment": "confirmed"}


@pytest.fixture
def server(node):
    with Server(node) as server:
        yield server


@pytest.fixture
def http(server):
    with closing(dial(server)) as connection:
        yield connection


@pytest.fixture
def socket(server):
    with connect(f"{server.ws_url}/any?key=1", proxy=None) as connection:
        yield connection


def dial(server):
    return HTTPConnection(server.rpc_url.removeprefix("http://"), timeout=WAIT_S)


def send(http, method):
    http.request("POST", "/any?key=1", json.dumps(request(method)))


def ask(socket, *call):
    socket.send(json.dumps(request(*call)))
    return json.loads(socket.recv(WAIT_S))


def drain(socket):
    """The methods of the notifications sent so far, which all come before a later answer."""
    socket.send(json.dumps(request("flush")))
    return list(iter(lambda: json.loads(socket.recv(WAIT_S)).get("method"), None))


def test_one_connection_serves_many_calls(node, http):
    send(http, "getSlot")
    assert json.load(http.getresponse())["result"] == 968
    first = http.sock
    node.faults.calls_per_10s, node.faults.retry_after = 0, 2
    send(http, "getSlot")
    response = http.getresponse()
    assert (response.status, response.headers["Retry-After"]) == (429, "2")
    assert http.sock is first


@pytest.mark.parametrize("slow", ["hang", "latency"])
def test_a_slow_call_holds_neither_other_calls_nor_the_exit(node, slow):
    with Server(node) as server, closing(dial(server)) as other:
        stuck = dial(server)
        if slow == "hang":
            node.script("getSlot", "hang")
        else:
            node.faults.latency_s = 3600
        send(stuck, "getSlot")
        until(lambda: node.calls["getSlot"])
        server.drop_sockets()  # Returns once the loop has finished with the call.
        node.faults.latency_s = 0
        send(other, "getSlot")
        assert other.getresponse().status == 200
    with closing(stuck), pytest.raises(ConnectionError):
        stuck.getresponse()


def test_a_drip_sends_bytes_but_no_answer(node, http):
    node.script("getSlot", "drip")
    send(http, "getSlot")
    with http.getresponse() as response:
        assert response.read(2) == b"  "
        assert response.length > 0


def test_solders_reads_the_notifications(chain, traffic, socket):
    number = ask(socket, *LOGS)["result"]
    ask(socket, "slotSubscribe")
    chain.submit(traffic.make(address("other")))
    [tx] = land(chain, traffic, err={"InstructionError": [0, {"Custom": 1}]})
    [logs], [slot] = (responses.parse_websocket_message(socket.recv(WAIT_S)) for _ in range(2))
    assert (logs.subscription, logs.result.context.slot) == (number, tx.slot)
    assert (str(logs.result.value.signature), logs.result.value.logs) == (tx.signature, tx.logs)
    assert (slot.result.slot, slot.result.root) == (1001, 969)


def test_unsubscribing(chain, traffic, server, socket):
    number = ask(socket, *LOGS)["result"]
    assert server.subscribers == 1
    assert ask(socket, "logsUnsubscribe", number)["result"] is True
    assert server.subscribers == 0
    assert ask(socket, "logsUnsubscribe", number)["error"]["code"] == -32602
    land(chain, traffic)
    assert drain(socket) == []


def test_a_stall_lasts_exactly_while_it_is_set(chain, traffic, node, socket):
    ask(socket, *LOGS)
    ask(socket, "slotSubscribe")
    node.faults.stall = True
    land(chain, traffic)
    assert socket.ping().wait(WAIT_S)
    node.faults.stall, node.faults.stall_logs = False, True
    land(chain, traffic)
    node.faults.stall_logs = False
    land(chain, traffic)
    assert drain(socket) == ["slotNotification", "logsNotification", "slotNotification"]


def test_a_subscription_can_be_refused(node, server, socket):
    assert ask(socket, "logsSubscribe", {"mentions": [PROGRAM] * 2})["error"]["code"] == -32602
    node.faults.refuse_subscription = "upgrade your plan"
    assert ask(socket, *LOGS)["error"] == {"code": -32603, "message": "upgrade your plan"}
    assert server.subscribers == 0


def test_a_subscription_can_be_accepted_and_closed(node, socket):
    node.faults.close_at_once = True
    assert "result" in ask(socket, *LOGS)
    with pytest.raises(ConnectionClosedOK):
        socket.recv(WAIT_S)


def test_dropped_sockets_get_no_close_frame(server, socket):
    ask(socket, *LOGS)
    server.drop_sockets()
    assert (server.subscribers, server.connections) == (0, 1)
    with pytest.raises(ConnectionClosedError):
        socket.recv(WAIT_S)


def test_a_port_in_use_is_refused(node, server):
    with pytest.raises(Refused, match="choose another port"):
        Server(node, ws_port=int(server.rpc_url.rpartition(":")[2]))


def test_a_refused_address_leaves_the_others_subscribed(node, server, socket):
    node.faults.refused_addresses = {address("banned")}
    number = ask(socket, *LOGS)["result"]
    refusal = ask(socket, "logsSubscribe", {"mentions": [address("banned")]})
    assert address("banned") in refusal["error"]["message"]
    assert server.subscribers == 1
    assert ask(socket, "logsUnsubscribe", number)["result"] is True
    assert server.subscribers == 0


@pytest.mark.parametrize(
    ("enabled", "offer", "encoding"),
    [(True, "deflate, gzip", "gzip"), (True, "identity", None), (False, "gzip", None)],
)
def test_a_reply_is_gzipped_only_if_both_sides_want_it(node, http, enabled, offer, encoding):
    node.faults.gzip = enabled
    http.request("POST", "/", json.dumps(request("getSlot")), {"Accept-Encoding": offer})
    response = http.getresponse()
    body = response.read()
    assert response.headers["Content-Encoding"] == encoding
    assert json.loads(gzip.decompress(body) if encoding else body)["result"] == 968
