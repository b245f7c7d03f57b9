"""The relay's loop: read a batch, have the stream store it, and only then move the cursor."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from reeflog.base import urls
from reeflog.base.clock import Backoff, Cadence, Clock
from reeflog.base.errors import StorageError
from reeflog.delivery.changes import Position
from reeflog.delivery.nats import jetstream
from reeflog.delivery.nats.bookmarks import Source
from reeflog.delivery.nats.jetstream import Message, Stream, Unpublished
from reeflog.delivery.webhooks.protocol import item_body
from reeflog.journal.reader import Hold, poll_interval

SAVE_EVERY_S = 1  # What a crash repeats. The stream knows those messages by their ids.
LOOK_S = 0.05


class Relay:
    def __init__(
        self, source: Source, start: Position, url: str, subject: str, say: Callable[[str], None]
    ) -> None:
        self._source = source
        self._position = start
        self._saved = source.saved()
        self._url = url
        self._subject = subject
        self._say = say
        self._saving = Cadence(Clock(), SAVE_EVERY_S)
        self._backoff = Backoff()
        self._published = self._duplicates = 0
        self._hold: Hold | None = None
        self._error: str | None = None

    async def run(self, goes_on: Callable[[], bool], once: bool) -> dict[str, Any]:
        """With `once`, it ends when it has caught up or failed. Otherwise it tries again."""
        while goes_on():
            try:
                async with jetstream.connect(self._url, self._subject) as stream:
                    await self._pump(stream, goes_on, once)
                break
            except Unpublished as error:
                self._error = f"cannot publish to {urls.redact(self._url)}: {error}"
            except StorageError as error:
                self._error = f"cannot save the cursor: {error}"
            if once:
                break
            await self._rest(goes_on)
        if self._saved is not None:
            self._save()
        return self._report()

    async def _pump(self, stream: Stream, goes_on: Callable[[], bool], once: bool) -> None:
        if self._saved is None:  # Not before now, so that a mistyped address holds no pruning.
            self._save()
        self._say(f"relaying to stream {stream.name} after cursor {self._position.seq}")
        while goes_on():
            if await self._publish_next(stream):
                self._save_if_due()
            elif once:
                return
            else:
                await self._wait_for_news(goes_on)

    async def _publish_next(self, stream: Stream) -> bool:
        batch = self._source.read(self._position)
        messages = [
            Message(self._source.id_of(item), item_body(item.json, item.type)) for item in batch
        ]
        self._duplicates += await stream.append(messages)
        self._published += len(messages)
        for skip in batch.skipped:
            self._say(f"SKIPPED seq {skip.seq} {skip.signature}: its envelope is {skip.state}")
        self._position, self._hold = batch.position, batch.hold
        self._error, self._backoff = None, Backoff()
        return batch.position != batch.after

    async def _wait_for_news(self, goes_on: Callable[[], bool]) -> None:
        quiet_since = time.monotonic()
        while True:
            self._save_if_due()
            await asyncio.sleep(poll_interval(time.monotonic() - quiet_since))
            if self._source.reader.has_changed() or not goes_on():
                return

    async def _rest(self, goes_on: Callable[[], bool]) -> None:
        self._say(f"{self._error}; trying again in {self._backoff.wait_s:g} s")
        self._backoff.strike(time.monotonic())
        while goes_on() and time.monotonic() < self._backoff.until:
            await asyncio.sleep(LOOK_S)

    def _save_if_due(self) -> None:
        if self._position != self._saved and self._saving.fires():
            self._save()

    def _save(self) -> None:
        if self._position != self._saved:
            self._source.save(self._position)
            self._saved = self._position

    def _report(self) -> dict[str, Any]:
        return {
            "channel": self._source.channel,
            "subject": self._subject,
            "published": self._published,
            "duplicates": self._duplicates,
            "cursor": self._position.seq,
            "reorg_cursor": self._position.reorg_id,
            "error": self._error or (self._hold and str(self._hold)),
        }
