"""The subscription, against servers that follow a script."""

import asyncio
import socket
import threading

import pytest
from grpc import StatusCode

from reeflog.simnet.protobuf import encode_update
from reeflog.solana.yellowstone import geyser_pb2 as wire
from reeflog.solana.yellowstone import stream
from tests.solana.yellowstone.support import (
    PING,
    PROGRAM,
    TOKEN,
    read,
    result,
    scripted,
    slot_update,
)


def sending(*messages):
    def script(requests, context):
        next(requests)
        yield from messages

    return scripted(script)


def test_it_yields_transactions_and_confirmed_slots_and_nothing_else():
    other_statuses = [slot_update(5, status) for status in (0, 2, 3, 6)]
    pong = wire.Update(pong=wire.Ping(id=1)).SerializeToString()
    with sending(*other_statuses, pong, b"", encode_update(result(), 6, 0), slot_update(6)) as url:
        (transaction, slot), error = read(url)
    assert (transaction.slot, slot, error.reason) == (6, 6, "closed")


def test_a_ping_is_answered_with_a_ping_alone():
    answers = []

    def script(requests, context):
        next(requests)
        for _ in range(2):
            yield PING
            answers.append(next(requests))

    with scripted(script) as url:
        items, _ = read(url)
    assert (items, answers) == ([], [wire.Request(ping=wire.Ping(id=1))] * 2)


@pytest.mark.parametrize(
    ("code", "text", "from_slot", "reason"),
    [
        ("UNAUTHENTICATED", "No valid auth token", 5, "unauthenticated"),
        ("PERMISSION_DENIED", "", None, "unauthenticated"),
        ("OUT_OF_RANGE", "too old", 5, "replay_refused"),
        ("INTERNAL", "broadcast from 5 is not available, last available: 9", 5, "replay_refused"),
        ("INTERNAL", "from_slot is not supported", 0, "replay_refused"),
        ("INTERNAL", "failed to get replay response", 5, "replay_refused"),
        ("INVALID_ARGUMENT", "not on this plan", 5, "replay_refused"),
        ("INVALID_ARGUMENT", "too many accounts", None, "filter_refused"),
        ("INVALID_ARGUMENT", "failed to create filter", 5, "filter_refused"),
        ("INTERNAL", "lagged to send an update", 5, "lagged"),
        ("INTERNAL", "lagged to receive geyser messages", None, "lagged"),
        ("UNAVAILABLE", "server is shutting down", 5, "transport_error"),
        ("RESOURCE_EXHAUSTED", "too many subscriptions", 5, "transport_error"),
    ],
)
@pytest.mark.parametrize("pings_first", [False, True])
def test_an_ending_is_named(code, text, from_slot, reason, pings_first):
    def script(requests, context):
        if pings_first:
            yield PING
        context.abort(StatusCode[code], text)

    with scripted(script) as url:
        _, error = read(url, from_slot=from_slot)
    assert (error.reason, error.detail) == (reason, f"{code}: {text}")


def test_a_server_that_quotes_the_token_does_not_get_it_printed():
    def script(requests, context):
        token = dict(context.invocation_metadata())["x-token"]
        context.abort(StatusCode.UNAUTHENTICATED, f"{token} is unknown" + "!" * 1000)

    with scripted(script) as url:
        _, error = read(url, TOKEN)
    assert error.detail.startswith("UNAUTHENTICATED: ... is unknown")
    assert len(error.detail) == stream.DETAIL_MAX_CHARS


@pytest.mark.parametrize("token", [f"{TOKEN}\n", f"{TOKEN}é"])
def test_a_token_that_no_header_can_carry_is_named_but_not_shown(token):
    with sending() as url:
        _, error = read(url, token)
    assert error.reason == "unauthenticated"
    assert "ASCII" in error.detail and TOKEN not in error.detail


def test_a_refused_connection_does_not_name_the_url():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        _, error = read(f"HTTP://127.0.0.1:{bound.getsockname()[1]}/key")
    assert error.reason == "transport_error"
    assert "refused" in error.detail and "127.0.0.1" not in error.detail


def test_a_server_that_never_answers_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        _, error = read(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout_s=0.1)
    assert (error.reason, error.detail) == ("transport_error", "no answer in 0.1 s")


def test_a_message_may_pass_the_default_size_of_grpc_but_not_ours(monkeypatch):
    logs = ["x" * 2**20] * 5
    with sending(encode_update(result(logMessages=logs), 6, 0)) as url:
        [transaction], _ = read(url)
        monkeypatch.setattr(stream, "MESSAGE_MAX_BYTES", 2**20)
        items, error = read(url)
    assert transaction.logs == logs
    assert (items, error.reason) == ([], "too_large")


@pytest.mark.parametrize("message", [b"\xff", slot_update(2**63), b"\x22\x00"])
def test_a_malformed_update_ends_the_stream_by_name(message):
    with sending(slot_update(1), message) as url:
        items, error = read(url)
    assert (items, error.reason) == ([1], "transport_error")
    assert error.detail.startswith("malformed update: ")


@pytest.mark.parametrize("messages", [[], [slot_update(1)]], ids=["connecting", "reading"])
def test_cancelling_hangs_up_and_leaves_no_task(messages):
    subscribed, hung_up = threading.Event(), threading.Event()

    def script(requests, context):
        context.add_callback(hung_up.set)
        next(requests)
        if not messages:
            subscribed.set()
        yield from messages
        hung_up.wait()

    async def consume(url):
        async for _ in stream.subscribe(url, None, [PROGRAM], None, 60):
            subscribed.set()

    async def cancel(url):
        task = asyncio.create_task(consume(url))
        assert await asyncio.to_thread(subscribed.wait, 60)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(hung_up.wait, 60)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    with scripted(script) as url:
        asyncio.run(cancel(url))
