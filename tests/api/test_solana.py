"""logsSubscribe, frame by frame."""

import json
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from reeflog.api import solana
from reeflog.messages.commands import Watch
from reeflog.messages.hydrate import GiveUp
from reeflog.pipeline.records import of_notification
from reeflog.simnet import address
from tests.api.support import WAIT_S, WRITE
from tests.support.journals import notified
from tests.support.recorded import RAYDIUM
from tests.support.waiting import until

ANN = address("ann")
NAMED = f"token={WRITE}&consumer=bot"


@pytest.fixture(autouse=True)
def _saves_at_once(monkeypatch):
    monkeypatch.setattr(solana, "SAVE_EVERY_S", 0)


def request(method, *params):
    return json.dumps({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})


def subscription(mentions=RAYDIUM, commitment="confirmed"):
    return request("logsSubscribe", {"mentions": [mentions]}, {"commitment": commitment})


def ask(socket, text):
    socket.send(text)
    return json.loads(socket.recv(WAIT_S))


def hear(socket, count):
    heard = [json.loads(socket.recv(WAIT_S))["params"] for _ in range(count)]
    return [each["result"]["value"]["signature"] for each in heard]


def lags(api):
    return {each["name"]: each["lag"] for each in api.get("/v1/consumers")["consumers"]}


def test_a_new_subscription_starts_at_the_head_and_reads_like_a_nodes(api, shelf):
    shelf.fill(1)
    err = {"InstructionError": [0, {"Custom": 1}]}
    with api.socket() as socket:
        socket.send('{"jsonrpc":"2.0","method":"ping","params":null}')
        assert ask(socket, subscription()) == {"jsonrpc": "2.0", "result": 1, "id": 7}
        assert ask(socket, subscription())["result"] == 1
        shelf.hear(notified("a", 102, err=err), notified("b", 103, logs=None))
        value = {"signature": "a", "err": err, "logs": ["Program log: hello"]}
        params = {"result": {"context": {"slot": 102}, "value": value}, "subscription": 1}
        notification = {"jsonrpc": "2.0", "method": "logsNotification", "params": params}
        assert json.loads(socket.recv(WAIT_S)) == notification
        shelf.commit(GiveUp(3))
        assert json.loads(socket.recv(WAIT_S))["params"]["result"]["value"]["logs"] == []
        assert ask(socket, request("logsUnsubscribe", 1))["result"] is True
        shelf.fill(1)
        assert "error" in ask(socket, request("logsUnsubscribe", 1))
    assert lags(api) == {}


def test_with_no_commitment_it_waits_for_finality(api, shelf):
    with api.socket() as socket:
        ask(socket, request("logsSubscribe", {"mentions": [RAYDIUM]}))
        shelf.hear(notified("never final", 200))
        shelf.add_settled(2)
        assert hear(socket, 2) == ["s100", "s101"]


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (subscription(commitment="processed"), -32602, "confirmed or finalized"),
        (subscription(commitment=[]), -32602, "confirmed or finalized"),
        (subscription(ANN), -32602, "not watched"),
        (subscription("x"), -32602, "base58"),
        (request("logsSubscribe", "all"), -32602, "only its own"),
        (request("logsSubscribe", {"mentions": [RAYDIUM, ANN]}), -32602, "one address"),
        (request("slotSubscribe"), -32601, "ask a node"),
        ("[]", -32600, "one JSON-RPC call"),
        ("{", -32700, "not JSON"),
    ],
)
def test_anything_else_gets_an_error_that_says_why(quiet, text, code, words):
    with quiet.socket() as socket:
        error = ask(socket, text)["error"]
        assert error["code"] == code and words in error["message"]
        assert ask(socket, subscription())["result"] == 1


def test_the_subscription_that_comes_back_first_does_not_move_the_others(api, shelf):
    shelf.commit(Watch([ANN]))
    with api.socket(NAMED) as socket:
        ask(socket, subscription(RAYDIUM))
        ask(socket, subscription(ANN))
    shelf.hear(of_notification("ann's", 101, None, ["a"], (ANN,)), notified("raydium's", 102))
    with api.socket(NAMED) as socket:
        ask(socket, subscription(RAYDIUM))
        assert hear(socket, 1) == ["raydium's"]
        until(lambda: lags(api) == {f"bot.confirmed.{RAYDIUM}": 0, f"bot.confirmed.{ANN}": 2})
        ask(socket, subscription(ANN))
        assert hear(socket, 1) == ["ann's"]


@contextmanager
def by_hand(api):
    """Yields a function that reads the next frame, and one that sends the pongs that are due."""
    url = api.socket_url(NAMED)
    protocol = ClientProtocol(parse_uri(url))
    with socket.create_connection(("127.0.0.1", urlsplit(url).port), WAIT_S) as stream:

        def flush():
            stream.sendall(b"".join(protocol.data_to_send()))

        def events():
            while True:
                protocol.receive_data(stream.recv(2**16))
                yield from protocol.events_received()

        received = events()
        protocol.send_request(protocol.connect())
        flush()
        next(received)
        protocol.send_text(subscription().encode())
        flush()
        yield lambda: next(each for each in received if isinstance(each, Frame)).opcode, flush


def test_a_backlog_is_sent_no_faster_than_it_is_read(api, shelf, monkeypatch):
    monkeypatch.setattr(solana, "PAGE_ROWS", 2)
    with by_hand(api) as (read, pong):
        assert [read(), read()] == [Opcode.TEXT, Opcode.PING]
        shelf.fill(10)
        monkeypatch.setattr(solana, "PONG_WAIT_S", 0.2)
        pong()
        assert list(iter(read, Opcode.CLOSE)).count(Opcode.TEXT) == 2


def test_the_cursor_moves_only_on_a_pong(api, shelf, monkeypatch):
    with by_hand(api) as (read, pong):
        assert [read(), read()] == [Opcode.TEXT, Opcode.PING]
        pong()
        shelf.fill(1)
        assert [read(), read()] == [Opcode.TEXT, Opcode.PING]
        monkeypatch.setattr(solana, "PONG_WAIT_S", 0.05)
        pong()
        assert [read(), read()] == [Opcode.PING, Opcode.CLOSE]
    assert list(lags(api).values()) == [1]
    monkeypatch.setattr(solana, "PONG_WAIT_S", WAIT_S)
    shelf.fill(2)
    shelf.retract(2)
    with api.socket(NAMED) as socket:
        ask(socket, subscription())
        assert hear(socket, 2) == ["s1", "s3"]
        until(lambda: list(lags(api).values()) == [0])
