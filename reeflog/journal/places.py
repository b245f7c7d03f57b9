"""The events of a range of slots in chain order: all of them, or those of one address."""

from contextlib import closing
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from reeflog.base.errors import Refused
from reeflog.journal.database import Database

LAST = 2**63 - 1

_COLUMNS = "events.slot, seq, position, tx_index"


class Range(NamedTuple):
    address: str | None = None
    first_slot: int = 0
    last_slot: int = LAST
    settled: bool = False
    last_position: int = LAST  # With `settled`: leaves out what was settled after a chosen moment.


class _Place(NamedTuple):
    slot: int
    seq: int
    position: int | None
    tx_index: int | None


def seqs_in(db: Database, wanted: Range, after: int | None, limit: int) -> list[int]:
    """Up to `limit`, behind the event `after`. A slot's order is final once it is settled."""
    last = _place(db, after) if after else None
    seqs: list[int] = []
    with closing(_places(db, wanted, max(wanted.first_slot, last.slot if last else 0))) as rows:
        for slot, group in groupby(map(_Place._make, rows), attrgetter("slot")):
            if last and last.slot == slot:
                places = _in_order({last, *group})
                seqs += (each.seq for each in places[places.index(last) + 1 :])
            else:
                seqs += (each.seq for each in _in_order(set(group)))
            if len(seqs) >= limit:
                break
    return seqs[:limit]


def _place(db: Database, seq: int) -> _Place:
    if row := db.row(f"SELECT {_COLUMNS} FROM events WHERE seq = ?", seq):
        return _Place(*row)
    raise Refused(f"cannot go on after seq {seq}, which {db.path} does not keep; start again")


def _places(db: Database, wanted: Range, first_slot: int) -> Any:
    source, slot, conditions = "events INDEXED BY events_by_slot", "slot", ""
    if wanted.address:
        source, slot = "mentions CROSS JOIN events USING (seq)", "mentions.slot"
        conditions = "AND address = :address"
    if wanted.settled:
        conditions += " AND position BETWEEN 1 AND :last_position"
    return db.execute(
        f"""SELECT {_COLUMNS} FROM {source}
            WHERE {slot} BETWEEN :first_slot AND :last_slot {conditions} ORDER BY {slot}""",
        wanted._asdict() | {"first_slot": first_slot},
    )


def _in_order(places: set[_Place]) -> list[_Place]:
    """Positions follow the block too, but for an event that was settled late."""
    if all(each.tx_index is not None for each in places):
        return sorted(places, key=attrgetter("tx_index", "seq"))
    return sorted(places, key=lambda each: (each.position or LAST, each.seq))
