"""One Yellowstone subscription, from connecting to its end. Trying again is for the caller."""

import asyncio
import re
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from queue import SimpleQueue
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError

from reeflog.base import urls
from reeflog.solana.failures import StreamError
from reeflog.solana.transaction import Transaction
from reeflog.solana.yellowstone import geyser_pb2 as wire
from reeflog.solana.yellowstone.bursts import in_bursts
from reeflog.solana.yellowstone.convert import Malformed, bounded, to_transaction

METHOD = "/geyser.Geyser/Subscribe"
MESSAGE_MAX_BYTES = 64 * 2**20
DETAIL_MAX_CHARS = 300

# The server discards the filters of a request that holds a ping, and keeps those it has.
PING = wire.Request(ping=wire.Ping(id=1))


async def subscribe(
    url: str,
    token: str | None,
    addresses: Sequence[str],
    from_slot: int | None,
    timeout_s: float,
    changes: asyncio.Queue[Sequence[str]] | None = None,
) -> AsyncGenerator[Transaction | int]:
    """Yield the confirmed transactions that mention any of the addresses, and confirmed slots.

    It ends only by raising StreamError. `timeout_s` limits the wait for the server's first
    message; a silence after that is for the caller to notice. Each list put into `changes`
    replaces the filter, on the same stream.
    """
    if token and not (token.isascii() and token.isprintable()):
        raise StreamError("unauthenticated", "the token must be one line of printable ASCII")
    requests: SimpleQueue[wire.Request | None] = SimpleQueue()
    requests.put(request(addresses, from_slot))

    async def replace_filters() -> None:
        while changes:
            requests.put(request(await changes.get(), None))

    # Not grpc.aio: when a refusal crosses a write of ours, it loses the server's status.
    with _channel(url) as channel:
        method: grpc.StreamStreamMultiCallable[wire.Request, bytes]
        method = channel.stream_stream(METHOD, wire.Request.SerializeToString)
        call = method(iter(requests.get, None), metadata=(("x-token", token),) if token else ())
        replacing = asyncio.create_task(replace_filters())
        try:
            async with aclosing(in_bursts(call)) as messages:
                async with asyncio.timeout(timeout_s):
                    message = await anext(messages, None)
                while message is not None:
                    update = wire.Update.FromString(message)
                    match update.WhichOneof("kind"):
                        case "transaction":
                            yield to_transaction(update.transaction)
                        case "slot" if update.slot.status == wire.CONFIRMED:
                            yield bounded(update.slot.slot)
                        case "ping":
                            requests.put(PING)
                    message = await anext(messages, None)
        except grpc.RpcError:
            code, text = call.code(), call.details() or ""
            # gRPC names the host, which is a secret with some providers.
            detail = urls.scrub(f"{code.name}: {text}", [url], token, urlsplit(url).hostname)
            reason = classify(code, text, from_slot is not None)
            raise StreamError(reason, detail[:DETAIL_MAX_CHARS]) from None
        except TimeoutError:
            raise StreamError("transport_error", f"no answer in {timeout_s:g} s") from None
        except (DecodeError, Malformed) as error:
            raise StreamError("transport_error", f"malformed update: {error}") from None
        finally:
            replacing.cancel()
            call.cancel()
            requests.put(None)
    raise StreamError("closed", "the server ended the stream")


def request(addresses: Sequence[str], from_slot: int | None) -> wire.Request:
    assert addresses, "an empty filter would match every transaction on the chain"
    return wire.Request(
        transactions={"reeflog": wire.TransactionFilter(account_include=addresses)},
        slots={"reeflog": wire.SlotFilter(filter_by_commitment=True)},
        commitment=wire.CONFIRMED,
        from_slot=from_slot,
    )


def classify(code: grpc.StatusCode, text: str, replaying: bool) -> str:
    """Yellowstone reports most faults as INTERNAL, so only the text tells them apart."""
    if code in (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.PERMISSION_DENIED):
        return "unauthenticated"
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in text:
        return "too_large"
    if "lagged" in text:
        return "lagged"
    refused = code == grpc.StatusCode.INVALID_ARGUMENT
    if refused and (not replaying or "filter" in text):
        return "filter_refused"
    # The price of a wrong guess here is small: the next attempt, without a replay, names the cause.
    if replaying and (
        refused
        or code == grpc.StatusCode.OUT_OF_RANGE
        or re.search("from_slot|replay|broadcast from", text)
    ):
        return "replay_refused"
    return "transport_error"


def _channel(url: str) -> grpc.Channel:
    parts = urlsplit(url)
    secure = parts.scheme == "https"
    host = parts.hostname or ""
    target = (
        f"dns:///{f'[{host}]' if ':' in host else host}:{parts.port or (443 if secure else 80)}"
    )
    options = [
        ("grpc.max_receive_message_length", MESSAGE_MAX_BYTES),
        # Only "identity": offered gzip, Yellowstone compresses every message.
        ("grpc.compression_enabled_algorithms_bitset", 1),
    ]
    if secure:
        return grpc.secure_channel(target, grpc.ssl_channel_credentials(), options)
    return grpc.insecure_channel(target, options)
