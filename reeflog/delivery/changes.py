"""Events and retractions as one stream.

Retractions cannot simply be merged in by id: they are not in the order of their events, so one
that waits for its event would hold up another that must precede a replacement. Instead, a position
means that the consumer has had every event up to `seq`, and of those events every retraction up to
`reorg_id`. Each read keeps that true, within one snapshot:

1. New retractions of events that the consumer has had go first. The others are passed over.
2. Only when there are no more do events follow, each with its retraction, if any, right behind it.

So no event ever overtakes a retraction that the journal held when the event was read. That covers
a replacement, and a dropped signature that comes back, without having to recognise either.
"""

from typing import Literal, NamedTuple

from reeflog.delivery.feed import Batch, Cursor
from reeflog.delivery.rows import Event, Retraction, decode_event, decode_retraction
from reeflog.journal.database import storage_errors
from reeflog.journal.reader import Reader, View
from reeflog.journal.rows import retraction_json


class Position(NamedTuple):
    seq: int
    reorg_id: int


class Item(NamedTuple):
    """An event or a retraction, still as JSON."""

    type: Literal["event", "reorg"]
    id: int
    json: bytes


class PairedCursor(NamedTuple):
    events: Cursor[int]
    reorgs: Cursor[int]

    def read(self) -> Position | None:
        seq, reorg_id = self.events.read(), self.reorgs.read()
        return None if seq is None else Position(seq, reorg_id or 0)

    def write(self, position: Position) -> None:
        # In this order, a crash between the two leaves a true position: the events come again,
        # with their retractions. In the other, a retraction could come again after its replacement.
        self.reorgs.write(position.reorg_id)
        self.events.write(position.seq)


def read_changes(
    reader: Reader, after: Position | None, limit: int, view: View
) -> Batch[Event | Retraction, Position]:
    batch = read_items(reader, after, limit, view)
    rows: list[Event | Retraction] = [
        decode_event(item.json) if item.type == "event" else decode_retraction(item.json)
        for item in batch
    ]
    return Batch(rows, batch.after, batch.position, batch.hold, batch.skipped)


def read_items(
    reader: Reader, after: Position | None, limit: int, view: View
) -> Batch[Item, Position]:
    with storage_errors(reader.db.path), reader.db:
        start = after or Position(reader.first("events"), reader.first("reorgs"))
        news = reader.read("reorgs", start.reorg_id, limit, view)
        had = (row for row in news.rows if decode_retraction(row.json).seq <= start.seq)
        rows = [Item("reorg", *row) for row in had]
        if has_retractions_after(reader, news.cursor):
            return Batch(rows, start, Position(start.seq, news.cursor))
        page = reader.read("events", start.seq, limit, view)
        # A filter never hides a retraction: it may have passed the event when less was known.
        behind = _retractions_of(reader, page.after, page.cursor)
    events = [(row.id, Item("event", *row)) for row in page.rows]
    rows += [item for _, item in sorted([*events, *behind])]  # By seq, and then the event leads.
    return Batch(rows, start, Position(page.cursor, news.cursor), page.hold, page.skipped)


def has_retractions_after(reader: Reader, reorg_id: int) -> bool:
    # The counter cannot tell, since a restore moves it far past the last row.
    return bool(reader.db.value("SELECT 1 FROM retractions WHERE reorg_id > ? LIMIT 1", reorg_id))


def _retractions_of(reader: Reader, after_seq: int, last_seq: int) -> list[tuple[int, Item]]:
    sql = "SELECT seq, * FROM retractions WHERE seq > ? AND seq <= ?"
    return [
        (seq, Item("reorg", stored[0], retraction_json(tuple(stored))))
        for seq, *stored in reader.db.rows(sql, after_seq, last_seq)
    ]
