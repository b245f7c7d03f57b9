from contextlib import contextmanager

import grpc
import pytest

from reeflog.simnet import PROGRAM, Bank, address
from reeflog.simnet.geyser import Geyser
from reeflog.simnet.keys import base58
from reeflog.solana.yellowstone import geyser_pb2 as wire


@contextmanager
def subscribed(node, *addresses):
    """The updates from slot 1001 on."""
    request = wire.Request(commitment=wire.CONFIRMED, from_slot=1001)
    request.transactions["all"].account_include.extend(addresses)
    with (
        Geyser(node) as geyser,
        grpc.insecure_channel(
            geyser.url.removeprefix("http://"), [("grpc.enable_http_proxy", 0)]
        ) as channel,
    ):
        call = channel.stream_stream(
            "/geyser.Geyser/Subscribe", wire.Request.SerializeToString, wire.Update.FromString
        )
        yield call(iter([request]), timeout=60)


def test_a_filter_with_a_refused_address_is_refused_whole(node):
    node.faults.refused_addresses = [address("banned")]
    with (
        subscribed(node, PROGRAM, address("banned")) as updates,
        pytest.raises(grpc.RpcError) as refusal,
    ):
        list(updates)
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert address("banned") in refusal.value.details()


def test_a_repeat_is_streamed_and_an_unlisted_transaction_is_not(node, chain):
    bank = Bank(chain)
    usd = bank.create_mint("usd")
    hidden, shown = (chain.submit(bank.deposit(address(each), 5, usd)) for each in "ab")
    node.faults.unlisted.add(hidden.signature)
    chain.advance()
    chain.repeat_as_failed(shown)
    chain.advance()
    with subscribed(node, bank.faucet) as updates:
        sent = (each.transaction for each in updates if each.HasField("transaction"))
        heard = [next(sent), next(sent)]
    assert [(each.slot, base58(each.executed.signature)) for each in heard] == [
        (1001, shown.signature),
        (1002, shown.signature),
    ]
