"""How providers word their refusals."""

import base64
import json
from urllib.parse import quote

import pytest

from reeflog.base.http import Reply
from reeflog.base.settings import Endpoint
from reeflog.messages.ingest import same_err
from reeflog.solana.failures import RpcError
from reeflog.solana.replies import err_text
from reeflog.solana.rpc import Rpc
from reeflog.solana.yellowstone.bincode import decode_error

NODE = Endpoint(rpc="http://node.invalid")
FIVE = "getMultipleAccounts is limited to a 5 range, upgrade your plan"


def answering(body, status=200, endpoint=NODE):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Rpc(endpoint, lambda _: Reply(status, data))


def error(code, message):
    return {"id": 0, "error": {"code": code, "message": message}}


def failure(call, *args):
    with pytest.raises(RpcError) as raised:
        call(*args)
    return raised.value.reason, raised.value.detail


@pytest.mark.parametrize(
    "body",
    [
        error(-32007, "15/second request limit reached - reduce calls per second"),
        error(-32009, "Rate limit exceeded"),
        error(-32005, "Too many requests for a specific RPC call"),
        error(-32001, "Your app has exceeded its compute units per second capacity"),
        error(-32429, "slow down"),
        {"error": "rate-limited"},
    ],
)
def test_a_rate_limit_under_any_code_is_not_a_skipped_slot(body):
    rpc = answering(body)
    assert failure(rpc.block_signatures, 5)[0] == "rate_limited"
    assert failure(rpc.transaction, "a", "finalized")[0] == "rate_limited"
    assert failure(rpc.transactions, ["a", "b"], "finalized")[0] == "rate_limited"


def test_a_skipped_slot_is_still_one():
    skipped = error(-32007, "Slot 429 was skipped, or missing due to ledger jump")
    assert answering(skipped).block_signatures(429) is None


@pytest.mark.parametrize(
    ("status", "body", "reason", "detail"),
    [
        (413, error(-32615, FIVE), "too_many_keys", f"HTTP 413: {FIVE}"),
        (413, b"", "too_many_keys", "HTTP 413"),
        (200, error(-32602, "Too many inputs provided; max 9"), "too_many_keys", "Too many inputs"),
        (401, {"error": "bad key"}, "http_error", "HTTP 401: bad key"),
        (403, [error(-32007, "not on this plan")], "http_error", "HTTP 403: not on this plan"),
        (403, {"message": "Daily quota used"}, "rate_limited", "HTTP 403: Daily quota used"),
        (503, b"no upstream\n", "http_error", "HTTP 503: no upstream"),
        (502, b"<html><title>Bad Gateway</title>", "http_error", "HTTP 502: Bad Gateway"),
    ],
)
def test_a_refusal_shows_the_providers_sentence(status, body, reason, detail):
    found = failure(answering(body, status).accounts, ["a"] * 10, 0)
    assert found[0] == reason and found[1].startswith(detail)


def test_old_faithfuls_words_for_nothing():
    assert answering(error(-32009, "Transaction not found")).transaction("a", "finalized") is None
    assert answering({"id": 0, "result": None}).finalized_blocks(1, 9) == []
    assert failure(answering({"id": 0}).finalized_blocks, 1, 9)[0] == "bad_reply"


TOKEN = 'to/k"en+>>>?'


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize(
    "echo",
    [
        base64.b64encode(b"me:p@w").decode(),
        base64.b64encode(b"me:p%40w").decode(),
        "me:p@w",
        base64.b64encode(TOKEN.encode()).decode(),
        base64.urlsafe_b64encode(TOKEN.encode()).decode(),
        quote(TOKEN, safe="").lower(),
        json.dumps(TOKEN)[1:-1],
        TOKEN.encode().hex().upper(),
    ],
)
def test_a_secret_that_is_echoed_in_any_encoding_is_redacted(status, echo):
    endpoint = Endpoint(rpc="http://me:p%40w@node.invalid", token=TOKEN)
    rpc = answering(error(-1, f"bad header [{echo}]"), status, endpoint)
    assert "bad header [...]" in failure(rpc.finalized_slot)[1].replace("=", "")


def test_an_error_that_cannot_be_read_contradicts_no_other_error():
    unread = err_text(decode_error(bytes([200, 0, 0, 0])))
    assert same_err(unread, '"Newer"') and same_err('{"Newer":1}', unread)
    assert not same_err(unread, None)  # It is known to be a failure.
    assert not same_err('"Newer"', '"AccountInUse"')
