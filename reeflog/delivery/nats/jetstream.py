"""Appending to a JetStream stream: many messages in flight, yet none out of order or left out.

Left to itself, the server could refuse one message and store the next. So each says what it must
follow: the stream's sequence, and the id of the message before it. Once one is not stored, whether
refused or a duplicate, no later one can be, and they are sent again from there.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import msgspec
import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.errors import APIError, NotFoundError

from reeflog.base import urls

TIMEOUT_S = 10
LOOK_S = 0.1
DUPLICATE_WINDOW_S = 600  # Of a stream that is made here. The server keeps these ids in memory.
HEADERS_MAX_BYTES = 512
IN_FLIGHT_MAX_BYTES = 2**20  # So that a slow link still carries them within the time limit.

_OUT_OF_TURN = (10070, 10071)  # The server's codes for a wrong last id and a wrong last sequence.


class Message(NamedTuple):
    id: str
    body: bytes


class Unpublished(Exception):
    """It is not known that everything was stored. The text holds no secret."""


class _Refusal(msgspec.Struct):
    err_code: int = 0
    description: str = ""


class _Receipt(msgspec.Struct):
    seq: int = 0
    duplicate: bool = False
    error: _Refusal | None = None


class Stream:
    """It collects the receipts itself, since the library's `publish_async` drops refusals."""

    def __init__(self, client: Client, url: str, subject: str) -> None:
        self._client = client
        self._jetstream = client.jetstream(timeout=TIMEOUT_S)
        self._url = url
        self._subject = subject
        self._inbox = client.new_inbox()
        self._answers: dict[str, bytes] = {}
        self._answered = asyncio.Event()
        self._last_sequence = 0
        self.name = ""

    async def find_or_create(self) -> None:
        await self._client.subscribe(f"{self._inbox}.*", cb=self._hear)
        try:
            self.name = await self._jetstream.find_stream_name_by_subject(self._subject)
        except NotFoundError:
            self.name = self._subject.replace(".", "_")
            await self._jetstream.add_stream(
                name=self.name, subjects=[self._subject], duplicate_window=DUPLICATE_WINDOW_S
            )
        await self._look_at_end()

    async def append(self, messages: Sequence[Message]) -> int:
        """Return once the stream has them all, with how many it had already."""
        duplicates = 0
        with _failures(self._url):
            while messages:
                async with asyncio.timeout(TIMEOUT_S):
                    receipts = await self._receipts(await self._send(messages))
                if not receipts:
                    raise Unpublished(f"stream {self.name} has another publisher")
                duplicates += sum(each.duplicate for each in receipts)
                self._last_sequence = max([self._last_sequence, *(each.seq for each in receipts)])
                messages = messages[len(receipts) :]
        return duplicates

    async def _look_at_end(self) -> None:
        self._last_sequence = (await self._jetstream.stream_info(self.name)).state.last_seq

    async def _send(self, messages: Sequence[Message]) -> int:
        """Send as many as may be in flight, and return how many that is."""
        self._answers.clear()
        size = 0
        for place, message in enumerate(messages):
            too_large = len(message.body) + HEADERS_MAX_BYTES > self._client.max_payload
            if too_large and place == 0:
                raise Unpublished(
                    f"{message.id} has {len(message.body)} bytes; raise the server's "
                    f"max_payload of {self._client.max_payload}, or relay with --no-logs"
                )
            if too_large or size >= IN_FLIGHT_MAX_BYTES:
                return place
            size += len(message.body)
            headers = {
                "Nats-Msg-Id": message.id,
                "Nats-Expected-Last-Sequence": str(self._last_sequence + place),
            }
            if place:
                headers["Nats-Expected-Last-Msg-Id"] = messages[place - 1].id
            await self._client.publish(
                self._subject, message.body, f"{self._inbox}.{place}", headers
            )
        return len(messages)

    async def _hear(self, answer: Msg) -> None:
        self._answers[answer.subject] = answer.data
        self._answered.set()

    async def _receipts(self, sent: int) -> list[_Receipt]:
        """Wait for every answer, and return those before the first that was out of turn."""
        while len(self._answers) < sent:
            if self._client.is_closed:
                raise nats.errors.ConnectionClosedError
            self._answered.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_S):
                    await self._answered.wait()
        receipts = []
        for place in range(sent):
            if not (answer := self._answers[f"{self._inbox}.{place}"]):
                raise Unpublished(f"no stream takes {self._subject} any more")
            receipt = msgspec.json.decode(answer, type=_Receipt)
            if receipt.error and receipt.error.err_code in _OUT_OF_TURN:
                break
            if receipt.error:
                raise Unpublished(f"the stream refuses: {receipt.error.description}")
            receipts.append(receipt)
        return receipts


@asynccontextmanager
async def connect(url: str, subject: str) -> AsyncIterator[Stream]:
    """One connection. The library may not reconnect: it would send what it had buffered."""
    client, parts = Client(), urlsplit(url)
    name, password = (each and unquote(each) for each in (parts.username, parts.password))
    complaints: list[Exception] = []

    async def complain(error: Exception) -> None:
        complaints[:] = [error]

    try:
        with _failures(url):
            try:
                await client.connect(
                    f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}",
                    name="reeflog",
                    user=name if password else None,
                    password=password,
                    token=None if password else name,
                    error_cb=complain,
                    allow_reconnect=False,
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    connect_timeout=TIMEOUT_S // 2,
                )
            except nats.errors.NoServersError as error:
                raise (complaints or [error])[0] from None
            stream = Stream(client, url, subject)
            await stream.find_or_create()
        yield stream
    finally:
        with suppress(Unpublished), _failures(url):
            if client.is_connected:
                await asyncio.wait_for(client.close(), 1)


@contextmanager
def _failures(url: str) -> Iterator[None]:
    try:
        yield
    except (OSError, nats.errors.Error, msgspec.DecodeError) as error:
        detail = str(error) or f"no answer in {TIMEOUT_S} s"
        if isinstance(error, APIError):
            detail = error.description or "JetStream does not answer; start the server with -js"
        raise Unpublished(urls.scrub(detail, [url])) from None
