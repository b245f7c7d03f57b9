"""Which slots are proven for each address. Everything else since its origin is debt."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple

from reeflog.journal.database import Database

LAST_SLOT = 2**63 - 2

Ranges = Literal["proofs", "relistings", "unsound"]


class Span(NamedTuple):
    first: int
    last: int  # Inclusive.

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"


def subtract(span: Span, taken: Iterable[Span]) -> list[Span]:
    """The parts of a span that none of the others cover, in order."""
    left = []
    start = span.first
    for other in sorted(taken):
        if other.first > start:
            left.append(Span(start, min(other.first - 1, span.last)))
        start = max(start, other.last + 1)
    left.append(Span(start, span.last))
    return [part for part in left if part.first <= part.last]


def floors(db: Database) -> dict[str, int]:
    """The lowest slot that the audit answers for, by address. Empty before the first start."""
    return dict(
        db.rows(
            "SELECT address, max(origin_slot, ?) FROM addresses WHERE origin_slot IS NOT NULL",
            first_kept_slot(db),
        )
    )


def first_kept_slot(db: Database) -> int:
    pruned: int | None = db.fact("pruned_slot")
    return 0 if pruned is None else pruned + 1


def proven(db: Database, address: str, within: Span) -> list[Span]:
    rows = db.rows(
        """SELECT first_slot, last_slot FROM proofs
           WHERE address = ? AND first_slot <= ? AND last_slot >= ?""",
        address,
        within.last,
        within.first,
    )
    return [Span(*row) for row in rows]


def owed(db: Database, address: str, within: Span) -> list[Span]:
    return subtract(within, proven(db, address, within))


def is_proven(db: Database, span: Span) -> bool:
    return not any(
        owed(db, address, Span(max(span.first, floor), span.last))
        for address, floor in floors(db).items()
    )


def proven_through(db: Database) -> int:
    """The end of the proven run that starts at the origin: the least over all addresses."""
    return min(
        owed(db, address, Span(floor, LAST_SLOT))[0].first - 1
        for address, floor in floors(db).items()
    )


def prove(db: Database, address: str, span: Span) -> None:
    touching = [span, *proven(db, address, Span(span.first - 1, span.last + 1))]
    whole = Span(min(each.first for each in touching), max(each.last for each in touching))
    cut(db, "proofs", address, whole)
    db.run("INSERT INTO proofs VALUES (?, ?, ?)", address, *whole)


def void(db: Database, address: str, span: Span) -> None:
    """Make slots owed again."""
    cut(db, "proofs", address, span)
    cut(db, "relistings", address, span)


def void_from(db: Database, first_slot: int) -> None:
    """Make every slot from this one up owed again, for all addresses."""
    for table in ("proofs", "relistings"):
        db.run(f"DELETE FROM {table} WHERE first_slot >= ?", first_slot)
        db.run(f"UPDATE {table} SET last_slot = ?1 - 1 WHERE last_slot >= ?1", first_slot)


def discredit(db: Database, address: str, span: Span, endpoint: str | None) -> None:
    """Void an unsound listing, and remember whose it was, so that another is asked next."""
    void(db, address, span)
    key = (address, *span, endpoint)
    if endpoint and not db.run(
        """UPDATE unsound SET times = times + 1
           WHERE (address, first_slot, last_slot, endpoint) = (?, ?, ?, ?)""",
        *key,
    ):
        db.run("INSERT INTO unsound VALUES (?, ?, ?, ?, 1)", *key)


def discredited(db: Database, address: str, within: Span) -> Counter[str]:
    """How often each endpoint has listed some of these slots unsoundly."""
    rows = db.rows(
        """SELECT endpoint, sum(times) FROM unsound
           WHERE address = ? AND first_slot <= ? AND last_slot >= ? GROUP BY endpoint""",
        address,
        within.last,
        within.first,
    )
    return Counter(dict(rows))


def cut(db: Database, table: Ranges, address: str, span: Span) -> None:
    """Take a span out of a table of ranges, keeping the parts of rows that reach beyond it."""
    overlapping = db.rows(
        f"DELETE FROM {table} WHERE address = ? AND first_slot <= ? AND last_slot >= ? RETURNING *",
        address,
        span.last,
        span.first,
    )
    for _, first, last, *rest in overlapping:
        for part in subtract(Span(first, last), [span]):
            row = (address, *part, *rest)
            db.run(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)


def first_lister(db: Database, address: str, slot: int) -> str | None:
    """The endpoint whose listing proved a slot, while the second listing is still owed."""
    name: str | None = db.value(
        "SELECT endpoint FROM relistings WHERE address = ? AND ? BETWEEN first_slot AND last_slot",
        address,
        slot,
    )
    return name or None
