"""The feed, delivered to tables. Rows, retractions, cursor and watermark commit as one."""

import time
from collections.abc import Callable
from contextlib import closing, nullcontext

import msgspec

from reeflog.base.clock import Backoff
from reeflog.base.errors import Refused, StorageError
from reeflog.base.signals import Signals
from reeflog.decoding.decoder import IdlDecoder
from reeflog.delivery.bookmarks import BookmarkCursor
from reeflog.delivery.cursor import Cursor, MemoryCursor, Position
from reeflog.delivery.feed import Batch, Feed, read_changes
from reeflog.delivery.postgres.layout import Table
from reeflog.delivery.postgres.records import Recorder
from reeflog.delivery.postgres.resuming import require_kept, resume
from reeflog.delivery.postgres.store import Progress, Store, Taken, Unavailable, connect
from reeflog.journal import progress as journal
from reeflog.journal.database import storage_errors
from reeflog.journal.reader import Channel, Hold, Reader, Row, View

BATCH_ROWS = 500  # More is no quicker, and takes more memory.
SAVE_EVERY_S = 1
HOLD_ROUTINE_S = 5  # At the live edge, every event is held for a moment.
LOOK_S = 0.1
# It has no decoder, so that a row is parsed once, by the recorder, and never encoded again.
VIEW = View(with_accounts=True, transfers=True, reverted=False, skips=False)


class SinkReport(msgspec.Struct):
    channel: Channel
    schema: str
    written: int = 0
    retracted: int = 0
    cursor: int | None = None
    reorg_cursor: int | None = None
    complete_from_slot: int | None = None
    complete_through_slot: int | None = None
    error: str | None = None


class _Committed(Cursor[Progress]):
    """PostgreSQL keeps the cursor. The bookmark trails it, only so that pruning waits."""

    def __init__(self, progress: Progress, bookmark: BookmarkCursor) -> None:
        self._progress = progress
        self.trailing = MemoryCursor(Position(*progress[:2]), bookmark, SAVE_EVERY_S)

    def read(self) -> Progress:
        return self._progress

    def write(self, progress: Progress) -> None:
        self._progress = progress
        self.trailing.write(Position(*progress[:2]))

    def tick(self) -> None:
        self.trailing.tick()


class Sink:
    def __init__(
        self,
        reader: Reader,
        bookmark: BookmarkCursor,
        decoder: IdlDecoder,
        schema: str,
        say: Callable[[str], None],
    ) -> None:
        self._reader, self._bookmark, self._say = reader, bookmark, say
        self._channel, self._schema = bookmark.channel, schema
        self._recorder = Recorder(decoder)
        self._report = SinkReport(self._channel, schema)
        self._held_at = 0.0
        self._told: str | None = None

    def run(self, to: str, rebuild: bool, once: bool, signals: Signals) -> SinkReport:
        """With `once`, it ends when it has caught up or failed. Otherwise it tries again."""
        report, backoff, has_begun = self._report, Backoff(), False
        while not signals.stopping:
            before = report.cursor, report.complete_through_slot
            try:
                with connect(to, self._schema) as store:
                    wanted, anew = self._recorder.wanted, rebuild and not has_begun
                    start = resume(store, self._reader, self._bookmark, wanted, anew, self._say)
                    has_begun = True
                    self._follow(store, *start, once, signals)
                break
            except Unavailable as error:
                # Later on, it may be this sink's own session, which the server has yet to miss.
                if isinstance(error, Taken) and not has_begun:
                    raise Refused(f"sink: {error}; stop it, or give another --schema") from None
                report.error = f"cannot write to PostgreSQL: {error}"
            except StorageError as error:
                report.error = f"cannot save the bookmark: {error}"
            except Refused as error:
                self._bookmark.report(str(error))
                raise
            self._bookmark.report(report.error)
            if once:
                break
            if (report.cursor, report.complete_through_slot) != before:
                backoff = Backoff()
            self._say(f"{report.error}; trying again in {backoff.wait_s:g} s")
            backoff.strike(time.monotonic())
            while not signals.stopping and time.monotonic() < backoff.until:
                time.sleep(LOOK_S)
        return report

    def _follow(
        self, store: Store, tables: list[Table], start: Progress, once: bool, signals: Signals
    ) -> None:
        reader, channel = self._reader, self._channel
        cursor, watermark = _Committed(start, self._bookmark), journal.Watermark(reader.db, channel)

        def read(reader: Reader, after: Progress | None) -> Batch[Row, Progress]:
            """In one snapshot, so that the watermark is that of these very rows."""
            assert after
            with storage_errors(reader.db.path), reader.db:
                require_kept(self._schema, reader, channel, after)
                news = read_changes(reader, Position(*after[:2]), channel, VIEW, BATCH_ROWS)
                at = news.position
                signature = journal.signature_at(reader.db, channel, at.seq)
                slots = watermark.at(at.seq, at.reorg_id, after.complete_from_slot)
            return Batch(news.rows, after, Progress(*at, signature, *slots), news.hold)

        self._say(f"writing to the schema {self._schema} after cursor {start.cursor}")
        self._reached(start, None)
        self._bookmark.report(None)

        def until() -> bool:
            self._tell_of_lasting_hold()
            return signals.stopping

        for batch in Feed(lambda: nullcontext(reader), read, cursor, not once, until):
            self._commit(store, tables, batch)
            self._reached(batch.position, batch.hold)
        cursor.trailing.save()

    def _commit(self, store: Store, tables: list[Table], batch: Batch[Row, Progress]) -> None:
        events = [row for row in batch if row.type == "event"]
        with store.transaction():
            store.move(batch.after, batch.position)
            # The view leaves out what is retracted already, so no event here is among these.
            retracted = store.delete(tables, [row.seq for row in batch if row.type == "reorg"])
            if self._channel == "events":
                self._refresh(store, tables, batch.after, batch.position)
            store.insert(tables, self._recorder.records(events, tables))
        self._report.written += len(events)
        self._report.retracted += retracted

    def _refresh(self, store: Store, tables: list[Table], old: Progress, new: Progress) -> None:
        """A row that was written before it was sealed may lack one of its addresses."""
        first, last = (old.complete_through_slot or 0) + 1, new.complete_through_slot or 0
        if first > last:
            return
        db = self._reader.db
        with storage_errors(db.path), closing(store.addresses(first, last)) as written:
            stale = [each[0] for each in written if journal.has_other_addresses(db, *each)]
        for seq in stale:
            if rows := self._reader.read_seqs([seq], VIEW).rows:
                store.delete(tables, [seq])
                store.insert(tables, self._recorder.records(rows, tables))

    def _reached(self, progress: Progress, hold: Hold | None) -> None:
        report, held = self._report, str(hold) if hold else None
        if held != report.error:
            report.error, self._held_at = held, time.monotonic()
        report.cursor, report.reorg_cursor = progress.cursor, progress.reorg_cursor
        report.complete_from_slot = progress.complete_from_slot
        report.complete_through_slot = progress.complete_through_slot

    def _tell_of_lasting_hold(self) -> None:
        hold = self._report.error if time.monotonic() - self._held_at >= HOLD_ROUTINE_S else None
        if hold != self._told:
            self._told = hold
            self._bookmark.report(hold)
            if hold:
                self._say(hold)
