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

import nats.errors
from nats.aio.client import Client
from nats.js.api import Header, PubAck
from nats.js.errors import APIError, NotFoundError

from reeflog import urls

TIMEOUT_S = 10
DUPLICATE_WINDOW_S = 600  # Of a stream that is made here. The server keeps these ids in memory.
HEADERS_MAX_BYTES = 512

_OUT_OF_TURN = (10070, 10071)  # The server's codes for a wrong last id and a wrong last sequence.


class Message(NamedTuple):
    id: str
    body: bytes


class Unpublished(Exception):
    """It is not known that everything was stored. The text holds no secret."""


class Stream:
    def __init__(self, client: Client, url: str, subject: str) -> None:
        self._client = client
        self._jetstream = client.jetstream(timeout=TIMEOUT_S)
        self._url = url
        self._subject = subject
        self._last_sequence = 0
        self.name = ""

    async def find_or_create(self) -> None:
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
                acks = await self._send(messages)
                duplicates += sum(bool(ack.duplicate) for ack in acks)
                if messages := messages[len(acks) :]:
                    await self._look_at_end()
        return duplicates

    async def _look_at_end(self) -> None:
        self._last_sequence = (await self._jetstream.stream_info(self.name)).state.last_seq

    async def _send(self, messages: Sequence[Message]) -> list[PubAck]:
        """The receipts up to the first message that is out of turn, or too large."""
        room = self._client.max_payload - HEADERS_MAX_BYTES
        if len(messages[0].body) > room:
            raise Unpublished(
                f"{messages[0].id} has {len(messages[0].body)} bytes; raise the server's "
                f"max_payload of {self._client.max_payload}, or relay with --no-logs"
            )
        answers: list[asyncio.Future[PubAck]] = []
        try:
            async with asyncio.timeout(TIMEOUT_S):
                for place, message in enumerate(messages):
                    if len(message.body) > room:
                        break
                    after = messages[place - 1].id if place else None
                    answers.append(await self._publish(message, self._last_sequence + place, after))
                await self._wait_for(answers)
        finally:
            outcomes = [each.exception() or each.result() for each in answers if not each.cancel()]
        return self._receipts(outcomes)

    async def _publish(
        self, message: Message, after_sequence: int, after_id: str | None
    ) -> asyncio.Future[PubAck]:
        headers = {
            Header.MSG_ID.value: message.id,
            Header.EXPECTED_LAST_SEQUENCE.value: str(after_sequence),
        }
        if after_id:
            headers[Header.EXPECTED_LAST_MSG_ID.value] = after_id
        return await self._jetstream.publish_async(self._subject, message.body, headers=headers)

    async def _wait_for(self, answers: list[asyncio.Future[PubAck]]) -> None:
        # The library leaves them pending when the connection goes.
        while (await asyncio.wait(answers, timeout=0.1))[1]:
            if self._client.is_closed:
                raise nats.errors.ConnectionClosedError

    def _receipts(self, outcomes: list[PubAck | BaseException]) -> list[PubAck]:
        acks: list[PubAck] = []
        for outcome in outcomes:
            if isinstance(outcome, APIError) and outcome.err_code in _OUT_OF_TURN:
                break
            if isinstance(outcome, BaseException):
                raise outcome
            acks.append(outcome)
            self._last_sequence = max(self._last_sequence, outcome.seq)
        return acks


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
    except (OSError, nats.errors.Error) as error:
        detail = str(error) or f"no answer in {TIMEOUT_S} s"
        if isinstance(error, APIError):
            detail = error.description or "JetStream does not answer; start the server with -js"
        for secret in urls.secrets_in(url):
            detail = detail.replace(secret, "...")
        raise Unpublished(detail) from None
