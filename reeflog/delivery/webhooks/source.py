"""Choosing what a target is sent next."""

import msgspec

from reeflog.decoding import load_idls
from reeflog.delivery.webhooks.protocol import item_body
from reeflog.journal.reader import PAGE_ROWS_MAX, Reader, View
from reeflog.messages.webhooks import Freeze, Item, Kind, Target

BATCH_BYTES_MAX = 1_000_000  # Just under what many proxies take by default.


class _Head(msgspec.Struct, gc=False):
    seq: int
    seal: str = ""
    account_state: str | None = None


_read_head = msgspec.json.Decoder(_Head).decode


class Source:
    def __init__(self, reader: Reader, target: Target) -> None:
        self._reader = reader
        self._target = target
        decoder = load_idls(target.idl, reader.program) if target.idl else None
        # Not `with_accounts`, which would pass over an event whose envelope can never be had.
        self._view = View(filter=target.filter, decoder=decoder)

    def gather(self, kind: Kind, after: int, most: int) -> Freeze | None:
        """The next items past a cursor. None if there is nothing to send or to pass over."""
        items, through = self._scan(kind, after, most)
        if through == after:
            return None
        return Freeze(self._target.id, kind, after, after if items else through, items)

    def _scan(self, kind: Kind, after: int, most: int) -> tuple[list[Item], int]:
        channel = "reorgs" if kind == "reorg" else self._target.channel
        items: list[Item] = []
        through, size, rows_left = after, 0, PAGE_ROWS_MAX
        while (wanted := min(most - len(items), rows_left)) > 0:
            page = self._reader.read(channel, through, wanted, self._view)
            for row in page.rows:
                head = _read_head(row.json)
                if self._is_wanted(kind, head):
                    size += len(row.json)
                    if self._must_wait(kind, head) or (items and size > BATCH_BYTES_MAX):
                        return items, through
                    items.append(Item(row.id, head.seq, item_body(row.json, kind)))
                through = row.id
            if page.cursor == page.after:
                break
            through, rows_left = page.cursor, rows_left - wanted
        return items, through

    def _is_wanted(self, kind: Kind, head: _Head) -> bool:
        if kind == "event":
            return head.seal != "reverted"
        # A filter never hides a retraction: it may have passed the event when less was known.
        was_settled = "SELECT position FROM events WHERE seq = ?"
        return self._target.channel == "events" or bool(
            self._reader.db.value(was_settled, head.seq)
        )

    def _must_wait(self, kind: Kind, head: _Head) -> bool:
        return kind == "event" and self._target.with_accounts and head.account_state is None
