"""The feed, delivered to a stream: its cursor moves only once the stream has stored a batch."""

import asyncio
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import msgspec

from reeflog.base import urls
from reeflog.base.clock import Backoff
from reeflog.base.errors import StorageError
from reeflog.base.signals import Signals
from reeflog.delivery.bookmarks import BookmarkCursor
from reeflog.delivery.cursor import MemoryCursor
from reeflog.delivery.feed import Feed, beginning, read_changes
from reeflog.delivery.nats import jetstream
from reeflog.delivery.nats.jetstream import LOOK_S, Message, Unpublished
from reeflog.journal.reader import PAGE_ROWS_MAX, Channel, Reader, View

SAVE_EVERY_S = 1  # What a crash repeats. The stream knows those messages by their ids.


class RelayReport(msgspec.Struct):
    channel: Channel
    subject: str
    published: int = 0
    duplicates: int = 0
    cursor: int = 0
    reorg_cursor: int = 0
    error: str | None = None


async def relay(
    reader: Reader,
    view: View,
    store: BookmarkCursor,
    after: int | None,
    url: str,
    subject: str,
    once: bool,
    signals: Signals,
    say: Callable[[str], None],
) -> RelayReport:
    """With `once`, it ends when it has caught up or failed. Otherwise it tries again."""
    cursor = MemoryCursor(beginning(reader, store.channel), store, SAVE_EVERY_S)
    cursor.resume(after)
    read = partial(read_changes, channel=store.channel, view=view, limit=PAGE_ROWS_MAX)
    feed = Feed(lambda: nullcontext(reader), read, cursor, not once, lambda: signals.stopping)
    prefix = {
        "event": f"{reader.journal_id}:{store.channel}",
        "reorg": f"{reader.journal_id}:reorgs",
    }
    done, backoff = RelayReport(store.channel, subject), Backoff()
    while not signals.stopping:
        try:
            async with jetstream.connect(url, subject) as stream:
                cursor.save()  # Not before now, so that a mistyped address holds no pruning.
                say(f"relaying to stream {stream.name} after cursor {cursor.position.seq}")
                done.error = None
                async for batch in feed:
                    rows = [Message(f"{prefix[r.type]}:{r.id}", r.with_type()) for r in batch]
                    done.duplicates += await stream.append(rows)
                    done.published += len(rows)
                    done.error, backoff = str(batch.hold) if batch.hold else None, Backoff()
                    store.report(done.error)
                    for skip in batch.skipped:
                        say(str(skip))
            break
        except Unpublished as error:
            done.error = f"cannot publish to {urls.redact(url)}: {error}"
            store.report(done.error)
        except StorageError as error:
            done.error = f"cannot save the cursor: {error}"
        if once:
            break
        say(f"{done.error}; trying again in {backoff.wait_s:g} s")
        backoff.strike(time.monotonic())
        while not signals.stopping and time.monotonic() < backoff.until:
            await asyncio.sleep(LOOK_S)
    if cursor.saved is not None:
        cursor.save()
    done.cursor, done.reorg_cursor = cursor.position
    return done
