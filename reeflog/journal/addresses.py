"""The set of addresses that a journal watches. Nothing here costs more as the set grows."""

import json
from collections.abc import Collection, Iterator
from typing import NamedTuple

from reeflog.base.errors import Refused
from reeflog.journal.change import Change
from reeflog.journal.database import Database, storage_errors
from reeflog.journal.proof import coverage, histories
from reeflog.journal.proof.coverage import ALL, Span
from reeflog.messages.commands import Unwatch, UseAudit, Watch
from reeflog.messages.wallets import Watchlist

INDEX_AUDIT_MAX = 500  # Addresses and token accounts together.
# Sockets are about 32 slots past the finalized one, and take a moment to follow a new address.
STREAMED_AFTER_SLOTS = 64
ANNOUNCED_MAX = 20
CHUNK_ADDRESSES = 500

_GIVEN = "(SELECT value FROM json_each(?))"


class Counts(NamedTuple):
    addresses: int  # Wallets included.
    wallets: int
    token_accounts: int
    histories_owed: int

    @property
    def room(self) -> int:
        """How many more the index audit takes."""
        return INDEX_AUDIT_MAX - self.addresses - self.token_accounts


def counts(db: Database) -> Counts:
    return Counts(*db.row("SELECT * FROM address_counts"))


def version(db: Database) -> int:
    """Rises with every change of the set."""
    return db.counter("address_version")


def next_version(db: Database) -> int:
    return db.add_to_counter("address_version", 1)


def update(db: Database, watchlist: Watchlist) -> None:
    """Bring a copy of the set up to date, reading only what changed since its version."""
    with storage_errors(db.path), db:
        since = (watchlist.version,)
        for (address,) in db.execute("SELECT address FROM removals WHERE version > ?", since):
            watchlist.plain.discard(address)
            watchlist.wallets.discard(address)
        added = "SELECT address FROM addresses WHERE wallet = ? AND version > ?"
        watchlist.plain.update(address for (address,) in db.execute(added, (0, *since)))
        for (address,) in db.execute(added, (1, *since)):
            watchlist.plain.discard(address)
            watchlist.wallets.add(address)
        watchlist.version = version(db)


def streamed(db: Database) -> tuple[str, ...]:
    """What the sockets follow. Under the block audit, that is the oldest plain addresses."""
    sql = """SELECT address FROM addresses INDEXED BY addresses_by_version
             UNION ALL SELECT account FROM token_accounts LIMIT ?"""
    keys = db.column(sql, INDEX_AUDIT_MAX) if db.audit() == "index" else oldest(db, wallet=False)
    return tuple(sorted(set(keys)))


def oldest(db: Database, *, wallet: bool) -> list[str]:
    """As many plain addresses, or wallets, as the index audit takes."""
    sql = "SELECT address FROM addresses WHERE wallet = ? ORDER BY version LIMIT ?"
    return db.column(sql, wallet, INDEX_AUDIT_MAX)


def page(db: Database, after: str, limit: int) -> list[str]:
    sql = "SELECT address FROM addresses WHERE address > ? ORDER BY address LIMIT ?"
    return db.column(sql, after, limit)


def in_chunks(db: Database, only: str | None) -> Iterator[list[str]]:
    """One address, or else the whole set in order."""
    chunk = [only] if only else page(db, "", CHUNK_ADDRESSES)
    while chunk:
        yield chunk
        chunk = [] if only else page(db, chunk[-1], CHUNK_ADDRESSES)


def among(db: Database, keys: Collection[str]) -> set[str]:
    """Those that are watched, or are token accounts of a watched wallet."""
    return set(
        db.column(
            """SELECT value FROM json_each(?)
               WHERE EXISTS (SELECT 1 FROM addresses WHERE address = value)
                   OR EXISTS (SELECT 1 FROM token_accounts WHERE account = value)""",
            json.dumps(list(keys)),
        )
    )


def wallets_among(db: Database, keys: Collection[str]) -> set[str]:
    sql = f"SELECT address FROM addresses WHERE address IN {_GIVEN} AND +wallet"
    return set(db.column(sql, json.dumps(list(keys))))


def latest_origin(db: Database, watched: list[str], *, wallet: bool) -> int | None:
    """The slot from which all of these are covered: as wallets, or else by key."""
    origin: int | None = db.value(
        f"""SELECT max(coalesce(iif(?, wallet_slot, NULL), origin_slot)) FROM addresses
            WHERE address IN {_GIVEN}""",
        wallet,
        json.dumps(watched),
    )
    return origin


def require_room(db: Database, more: int = 0) -> None:
    """Refuse to give the index audit more than it takes."""
    if (excess := more - counts(db).room) > 0:
        raise Refused(
            f"{db.path} {'would have' if more else 'has'} {'at least ' if more else ''}"
            f"{INDEX_AUDIT_MAX + excess} addresses and token accounts, and the index audit takes "
            f"{INDEX_AUDIT_MAX}; start it with --audit blocks, which takes any number"
        )


def watch(change: Change, order: Watch) -> None:
    db = change.db
    origin, given = _next_origin(db), json.dumps(order.addresses)
    new_version = version(db) + 1
    mints = json.dumps(sorted(order.mints)) if order.mints else None
    added = _make_wallets(db, given, origin, new_version, mints) if order.wallet else []
    added += db.column(
        """INSERT OR IGNORE INTO addresses (address, origin_slot, version, wallet, mints)
           SELECT value, ?, ?, ?, ? FROM json_each(?) RETURNING address""",
        origin,
        new_version,
        order.wallet,
        mints,
        given,
    )
    db.executemany("UPDATE addresses SET label = ?2 WHERE address = ?1", order.labels.items())
    if order.since_slot is not None:
        db.run(
            f"""UPDATE addresses SET since_slot = min(coalesce(since_slot, ?1), ?1)
                WHERE address IN {_GIVEN}""",
            order.since_slot,
            given,
        )
    _ask_for_histories(db, given)
    if not added:
        return
    next_version(db)
    db.run("DELETE FROM versions WHERE first_slot >= ?", origin or 0)
    db.run("INSERT INTO versions VALUES (?, ?)", origin or 0, new_version)
    if origin is not None:
        lookups = map(coverage.accounts_of, added) if order.wallet else ()
        audit(db, [*added, *lookups], origin)
    change.tally["addresses_added"] += len(added)
    _announce(change, "added", added, origin_slot=origin)


def unwatch(change: Change, order: Unwatch) -> None:
    db = change.db
    given = json.dumps(order.addresses)
    db.run(
        f"INSERT INTO removals SELECT ?, address, wallet FROM addresses WHERE address IN {_GIVEN}",
        version(db) + 1,
        given,
    )
    removed = db.column(f"DELETE FROM addresses WHERE address IN {_GIVEN} RETURNING address", given)
    if not removed:
        return
    next_version(db)
    db.run(f"DELETE FROM unwatched WHERE address IN {_GIVEN}", given)
    accounts = db.column(
        f"DELETE FROM token_accounts WHERE wallet IN {_GIVEN} RETURNING account", given
    )
    keys = {*removed, *accounts}
    still_listed = among(db, keys)  # A token account may also be watched in its own right.
    gone = json.dumps([*(keys - still_listed), *map(coverage.accounts_of, removed)])
    for table in ("proofs", "relistings", "unsound"):
        db.run(f"DELETE FROM {table} WHERE address IN {_GIVEN}", gone)
    for table in ("audited", "histories"):
        db.run(f"DELETE FROM {table} WHERE subject IN {_GIVEN}", gone)
    for key in still_listed:
        coverage.recount(db, key)
    change.tally["addresses_removed"] += len(removed)
    _announce(change, "removed", removed)


def use_audit(change: Change, order: UseAudit) -> None:
    """Each audit goes on from what the other has proven."""
    db = change.db
    if order.audit == db.audit():
        return
    origin = db.fact("origin_slot")
    # Slots that are owed a second listing are read as blocks instead.
    relisting = db.value("SELECT min(first_slot) FROM relistings") or coverage.LAST_SLOT
    through = min(coverage.proven_through(db), relisting - 1, db.fact("finalized_slot") or -1)
    db.set_fact("audit", order.audit)
    db.run("DELETE FROM audited")
    if order.audit == "blocks":
        db.run("DELETE FROM unwatched WHERE wallet")
        if origin is not None and through >= origin:
            coverage.prove(db, ALL, Span(origin, through))
    elif origin is not None:
        db.run("INSERT OR IGNORE INTO audited SELECT subject, 0, 0 FROM subjects")
        coverage.recount(db, ALL)
    next_version(db)
    change.announce("audit.changed", audit=order.audit)


def audit(db: Database, subjects: list[str], origin: int) -> None:
    """Have the index audit answer for new subjects, if it is the one in force."""
    if db.audit() == "index":
        finalized = db.fact("finalized_slot")
        db.run(
            "INSERT OR IGNORE INTO audited SELECT value, ?, ? FROM json_each(?)",
            origin - 1,
            0 if finalized is None else finalized + STREAMED_AFTER_SLOTS,
            json.dumps(subjects),
        )


def _next_origin(db: Database) -> int | None:
    """Just above every slot known to be finalized, so that no block of it is being read yet."""
    known = [
        db.fact("finalized_slot"),
        db.fact("complete_through_slot"),
        db.value("SELECT max(last_slot) FROM proofs WHERE address = ?", ALL),
    ]
    return max((slot + 1 for slot in known if slot is not None), default=None)


def _make_wallets(
    db: Database, given: str, origin: int | None, new_version: int, mints: str | None
) -> list[str]:
    """Widen the mints of those that are wallets, and return the plain ones that now are."""
    db.run(
        f"""UPDATE addresses SET mints = iif(?1 IS NULL, NULL, (
                SELECT json_group_array(value) FROM (
                    SELECT value FROM json_each(mints) UNION SELECT value FROM json_each(?1))))
            WHERE address IN {_GIVEN} AND mints IS NOT NULL""",
        mints,
        given,
    )
    db.run(f"DELETE FROM unwatched WHERE address IN {_GIVEN} AND NOT wallet", given)
    return db.column(
        f"""UPDATE addresses SET wallet = 1, wallet_slot = ?, version = ?, mints = ?
            WHERE address IN {_GIVEN} AND NOT wallet RETURNING address""",
        origin,
        new_version,
        mints,
        given,
    )


def _ask_for_histories(db: Database, given: str) -> None:
    for address, since, last, is_wallet, wallet_last in db.rows(
        f"""SELECT address, since_slot, origin_slot - 1, wallet,
                coalesce(wallet_slot, origin_slot) - 1
            FROM addresses WHERE address IN {_GIVEN} AND since_slot IS NOT NULL""",
        given,
    ):
        histories.ask(db, address, since, last)
        if is_wallet:
            histories.ask(db, coverage.accounts_of(address), since, wallet_last, is_listed=False)


def _announce(change: Change, what: str, addresses: list[str], **fields: int | None) -> None:
    if len(addresses) > ANNOUNCED_MAX:
        change.announce(f"address.{what}", count=len(addresses), **fields)
        return
    for address in addresses:
        change.announce(f"address.{what}", address=address, **fields)
