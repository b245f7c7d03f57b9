"""Which slots are proven for each subject. Everything else since its origin is debt.

The index audit proves addresses and token accounts one by one. The block audit proves `ALL`, which
counts for every subject from that subject's origin on.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Literal, NamedTuple

from reeflog.journal.database import Database
from reeflog.messages import audit

LAST_SLOT = audit.LAST_SLOT
ALL = "*"
LAGGARDS_READ = 16

_ACCOUNTS = "/accounts"  # As in the view `subjects`.

Ranges = Literal["proofs", "relistings", "unsound"]


class Span(NamedTuple):
    first: int
    last: int  # Inclusive.

    def __str__(self) -> str:
        return f"{self.first}-{self.last}"

    @property
    def slots(self) -> int:
        return self.last - self.first + 1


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


def intersect(span: Span, others: Iterable[Span]) -> list[Span]:
    """The parts of a span that any of the others cover, in order and merged."""
    return subtract(span, subtract(span, others))


def slots_in(span: Span, parts: Iterable[Span]) -> int:
    """How many slots of a span the parts have. One that two parts have counts twice."""
    return sum(max(min(last, span.last) - max(first, span.first) + 1, 0) for first, last in parts)


def accounts_of(wallet: str) -> str:
    """The subject that is proven for the slots in which all of a wallet's accounts are known."""
    return wallet + _ACCOUNTS


def wallet_of(subject: str) -> str:
    return subject.removesuffix(_ACCOUNTS)


def floors(db: Database) -> dict[str, int]:
    """The lowest slot that the index audit answers for, by address and token account.

    It reads the whole set, and is empty before the first start.
    """
    return dict(
        db.rows(
            """SELECT subject, max(min(origin_slot), ?) FROM subjects
               WHERE is_listed AND origin_slot IS NOT NULL GROUP BY subject""",
            first_kept_slot(db),
        )
    )


def floor(db: Database, subject: str) -> int | None:
    """None if the subject is not watched, and before the first start."""
    if subject == ALL:
        origin = db.fact("origin_slot")
    elif subject.endswith(_ACCOUNTS):
        origin = db.value(
            "SELECT coalesce(wallet_slot, origin_slot) FROM addresses WHERE address = ? AND wallet",
            wallet_of(subject),
        )
    else:
        origin = db.value(
            """SELECT min(origin_slot) FROM (
                   SELECT origin_slot FROM addresses WHERE address = ?1
                   UNION ALL SELECT origin_slot FROM token_accounts WHERE account = ?1)""",
            subject,
        )
    return None if origin is None else max(origin, first_kept_slot(db))


def first_kept_slot(db: Database) -> int:
    pruned: int | None = db.fact("pruned_slot")
    return 0 if pruned is None else pruned + 1


def proven(db: Database, address: str, within: Span) -> list[Span]:
    """The proofs that reach into these slots. They may overlap, and reach beyond them."""
    own = _proofs(db, address, within)
    shared = [] if address == ALL else _proofs(db, ALL, within)
    if not shared or (lowest := floor(db, address)) is None or lowest > within.last:
        return own
    return own + [Span(max(first, lowest), last) for first, last in shared if last >= lowest]


def owed(db: Database, address: str, within: Span) -> list[Span]:
    return subtract(within, proven(db, address, within))


def is_proven(db: Database, span: Span) -> bool:
    """For every subject."""
    return not any(_owed_from_floor(db, each, span) for each in _laggards(db, span.last))


def owed_by_laggards(db: Database, within: Span) -> list[Span]:
    """What the few subjects that are furthest behind owe. The others may owe more."""
    laggards = _laggards(db, within.last, LAGGARDS_READ)
    spans = [span for each in laggards for span in _owed_from_floor(db, each, within)]
    return intersect(within, spans)


def proven_through(db: Database) -> int:
    """The end of the proven run that starts at the origin: the least over all subjects."""
    if db.audit() == "blocks":
        return run_end(db, ALL)
    least: int | None = db.value("SELECT min(proven_through) FROM audited")
    if least is None:  # While nothing is watched, nothing can be missed.
        return max(db.fact("finalized_slot") or 0, (db.fact("origin_slot") or 0) - 1)
    return least


def run_end(db: Database, subject: str) -> int:
    """The end of the proven run that starts at one subject's origin."""
    return owed(db, subject, Span(floor(db, subject) or 0, LAST_SLOT))[0].first - 1


def prove(db: Database, address: str, span: Span) -> None:
    touching = [span, *_proofs(db, address, Span(span.first - 1, span.last + 1))]
    whole = Span(min(each.first for each in touching), max(each.last for each in touching))
    cut(db, "proofs", address, whole)
    db.run("INSERT INTO proofs VALUES (?, ?, ?)", address, *whole)
    recount(db, address)


def version_needed(db: Database, slot: int) -> int:
    """The oldest version of the set that has every address whose origin is at or below a slot."""
    sql = "SELECT version FROM versions WHERE first_slot <= ? ORDER BY first_slot DESC LIMIT 1"
    return db.value(sql, slot) or 0


def prove_all(db: Database, span: Span, version: int) -> bool:
    """Record blocks that were matched against a version of the set. False if that is too old."""
    if version < version_needed(db, span.last):
        return False
    prove(db, ALL, span)
    for table in ("relistings", "unsound"):  # A block settles what a second listing would.
        db.run(f"DELETE FROM {table} WHERE last_slot <= ?", run_end(db, ALL))
    return True


def void(db: Database, address: str, span: Span) -> None:
    """Make slots owed again. If blocks proved them, they are owed for every address."""
    cut(db, "proofs", address, span)
    cut(db, "relistings", address, span)
    db.run(
        """UPDATE histories SET is_paid = 0, owed_slot = NULL
           WHERE subject = ? AND first_slot <= ? AND last_slot >= ?""",
        address,
        span.last,
        span.first,
    )
    recount(db, address)
    lowest = floor(db, address)
    if lowest is not None and lowest <= span.last:
        shared = Span(max(span.first, lowest), span.last)
        if _proofs(db, ALL, shared):
            cut(db, "proofs", ALL, shared)
            recount(db, ALL)


def void_from(db: Database, first_slot: int) -> None:
    """Make every slot from this one up owed again, for all subjects."""
    for table in ("proofs", "relistings"):
        db.run(f"DELETE FROM {table} WHERE first_slot >= ?", first_slot)
        db.run(f"UPDATE {table} SET last_slot = ?1 - 1 WHERE last_slot >= ?1", first_slot)
    db.run("UPDATE histories SET is_paid = 0, owed_slot = NULL WHERE last_slot >= ?", first_slot)
    db.run(  # In the blocks that take their place, an account may be opened sooner.
        """UPDATE token_accounts SET origin_slot = max(?1, (
               SELECT coalesce(wallet_slot, origin_slot) FROM addresses
               WHERE address = token_accounts.wallet))
           WHERE origin_slot > ?1""",
        first_slot,
    )
    db.add_to_counter("proofs_voided", 1)
    for subject in db.column("SELECT subject FROM audited WHERE proven_through >= ?", first_slot):
        recount(db, subject)


def recount(db: Database, subject: str) -> None:
    """Bring `audited` up to date with a subject's proofs."""
    for each in db.column("SELECT subject FROM audited") if subject == ALL else [subject]:
        db.run("UPDATE audited SET proven_through = ? WHERE subject = ?", run_end(db, each), each)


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


def _proofs(db: Database, subject: str, within: Span) -> list[Span]:
    return db.rows_as(
        Span,
        """SELECT first_slot, last_slot FROM proofs
           WHERE address = ? AND first_slot <= ? AND last_slot >= ?""",
        subject,
        within.last,
        within.first,
    )


def _laggards(db: Database, slot: int, limit: int = -1) -> Iterator[str]:
    """The subjects that are not proven through a slot, the furthest behind first."""
    if db.audit() == "blocks":
        yield ALL
        return
    sql = "SELECT subject FROM audited WHERE proven_through < ? ORDER BY proven_through LIMIT ?"
    with closing(db.execute(sql, (slot, limit))) as rows:
        yield from (subject for (subject,) in rows)


def _owed_from_floor(db: Database, subject: str, span: Span) -> list[Span]:
    return owed(db, subject, Span(max(span.first, floor(db, subject) or 0), span.last))
