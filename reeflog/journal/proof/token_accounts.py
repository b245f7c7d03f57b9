"""A wallet's token accounts, which the index audit must list to find the wallet's deposits.

An account that a wallet owned at some slot either still exists at a later look-up, or was closed
or given away by a transaction of the wallet's own, whose envelope shows it. So the accounts are
known through a slot once there has been a look-up at or above it, and the wallet's own transactions
up to that look-up are listed and read.
"""

import json
from collections.abc import Collection
from typing import NamedTuple

import msgspec

from reeflog.base.packing import unpack
from reeflog.journal import addresses
from reeflog.journal.change import Change
from reeflog.journal.database import Database
from reeflog.journal.proof import coverage, histories
from reeflog.journal.proof.coverage import LAST_SLOT, Span
from reeflog.messages.hydrate import Wanted
from reeflog.messages.wallets import AccountsKnown, LookedUp, TokenAccount

_UNREAD = """mentions CROSS JOIN events USING (seq, slot)
    WHERE address = ? AND via = '' AND slot > ? AND account_state = 'owed' AND reorg_id = 0"""


class Unwatched(NamedTuple):
    """How many addresses own token accounts that nobody watches."""

    plain: int
    wallets: int  # The index audit has no room for theirs.


ALL_WATCHED = Unwatched(0, 0)


class _Wallet(NamedTuple):
    address: str
    origin_slot: int
    since_slot: int | None
    mints: str | None


def unwatched(db: Database) -> Unwatched:
    owners = dict(db.rows("SELECT wallet, count(*) FROM unwatched GROUP BY wallet"))
    return Unwatched(owners.get(0, 0), owners.get(1, 0))


def has_unwatched(db: Database, owner: str) -> bool:
    return bool(db.value("SELECT 1 FROM unwatched WHERE address = ?", owner))


def of(db: Database, wallet: str) -> list[str]:
    return db.column("SELECT account FROM token_accounts WHERE wallet = ?", wallet)


def unread(db: Database, wallet: str, now_ms: int, limit: int) -> list[Wanted]:
    """A wallet's own sealed transactions whose envelopes its proof waits for."""
    rows = db.rows(
        f"""SELECT signature, slot, attempts FROM {_UNREAD}
            AND seal IN ('finalized', 'error') AND retry_at <= ? LIMIT ?""",
        wallet,
        known_through(db, wallet),
        now_ms,
        limit,
    )
    return [Wanted(*row) for row in rows]


def known_through(db: Database, wallet: str) -> int:
    return coverage.run_end(db, coverage.accounts_of(wallet))


def read_through(db: Database, wallet: str) -> int:
    """The slot through which a wallet's own transactions are all listed and read."""
    known = known_through(db, wallet)
    first_open = db.row(
        f"""SELECT (SELECT min(slot) FROM {_UNREAD}), (SELECT min(slot) FROM waiting
                WHERE slot > ?2 AND ?1 IN (SELECT value FROM json_each(addresses)))""",
        wallet,
        known,
    )
    below = (slot - 1 for slot in first_open if slot is not None)
    return min([coverage.run_end(db, wallet), *below])


def looked_up(change: Change, found: LookedUp) -> None:
    db = change.db
    wallet = _wallet(db, found.owner)
    if wallet is None:
        if db.watches(found.owner):
            keys = {each.address for each in found.accounts}
            _note_unwatched(change, found.owner, len(keys - addresses.among(db, keys)), False)
        return
    news = _news(db, wallet, found.accounts)
    fits = db.audit() == "blocks" or len(news) <= max(addresses.counts(db).room, 0)
    _note_unwatched(change, wallet.address, 0 if fits else len(news), True)
    if not fits:
        return
    _add(change, wallet, news)
    subject = coverage.accounts_of(wallet.address)
    if history := histories.asked(db, subject):
        for account in of(db, wallet.address):
            histories.ask(db, account, *history)
        histories.record(change, subject, history)
        histories.note_look_up(db, subject, found.slot)


def known(change: Change, found: AccountsKnown) -> None:
    db = change.db
    subject = coverage.accounts_of(found.wallet)
    floor = coverage.floor(db, subject)
    if floor is None or has_unwatched(db, found.wallet):
        return
    read = read_through(db, found.wallet)
    # An envelope may have been stored before the wallet was added, or under the other audit.
    own = db.column(
        """SELECT envelope FROM mentions CROSS JOIN envelopes USING (seq)
           WHERE address = ? AND via IN ('', 'owner') AND slot > ? AND slot <= ?""",
        found.wallet,
        known_through(db, found.wallet),
        read,
    )
    recall(change, found.wallet, own)
    if (through := min(found.through_slot, read)) >= floor:
        coverage.prove(db, subject, Span(floor, through))


def read_envelopes(change: Change, envelopes: list[bytes]) -> None:
    db = change.db
    is_listing = db.audit() == "index"
    if not (addresses.counts(db).wallets and (is_listing or histories.any_asked(db))):
        return
    for envelope in envelopes:
        tokens = _decode_tokens(unpack(envelope))
        for each in (*(tokens.token_changes or ()), *(tokens.token_state or ())):
            for owner in filter(None, (each.owner, each.authority, each.former_owner)):
                wallet = _wallet(db, owner)
                if each.address and wallet and (is_listing or _is_history(db, wallet, tokens.slot)):
                    account = TokenAccount(each.address, each.mint)
                    _add(change, wallet, _news(db, wallet, [account]))


def recall(change: Change, address: str, envelopes: list[bytes]) -> None:
    """Take in the accounts that a wallet's own transactions show, whenever they were journaled."""
    if wallet := _wallet(change.db, address):
        accounts = [
            TokenAccount(each.address, each.mint)
            for tokens in map(_decode_tokens, map(unpack, envelopes))
            for each in (*(tokens.token_changes or ()), *(tokens.token_state or ()))
            if each.address and address in (each.owner, each.authority, each.former_owner)
        ]
        _add(change, wallet, _news(change.db, wallet, accounts))


def _is_history(db: Database, wallet: _Wallet, slot: int) -> bool:
    """Whether an account closed in this slot may have a history that its look-up did not show."""
    if wallet.since_slot is None or slot < wallet.since_slot:
        return False
    return slot <= histories.looked_up_at(db, coverage.accounts_of(wallet.address))


def _wallet(db: Database, address: str) -> _Wallet | None:
    row = db.row(
        """SELECT address, coalesce(wallet_slot, origin_slot), since_slot, mints FROM addresses
           WHERE address = ? AND wallet AND origin_slot IS NOT NULL""",
        address,
    )
    return None if row is None else _Wallet(*row)


def _news(db: Database, wallet: _Wallet, accounts: Collection[TokenAccount]) -> set[str]:
    mints = wallet.mints and json.loads(wallet.mints)
    wanted = {each.address for each in accounts if not mints or each.mint in mints}
    return wanted.difference(of(db, wallet.address))


def _add(change: Change, wallet: _Wallet, accounts: set[str]) -> None:
    """The watermark waits for them from where the wallet's accounts were last known.

    The slots before that are listed as history, since a node may no longer keep them.
    """
    db = change.db
    origin = wallet.origin_slot
    if db.audit() == "index":
        origin = known_through(db, wallet.address) + 1
    since = wallet.origin_slot if wallet.since_slot is None else wallet.since_slot
    for account in sorted(accounts):
        db.run("INSERT INTO token_accounts VALUES (?, ?, ?)", account, wallet.address, origin)
        addresses.audit(db, [account], origin)
        # If it was listed before, that was not in this wallet's name.
        for table in ("proofs", "relistings"):
            coverage.cut(db, table, account, Span(origin, LAST_SLOT))
        coverage.recount(db, account)
        histories.ask(db, account, min(since, wallet.origin_slot), origin - 1)
        change.announce("wallet.account_found", address=wallet.address, account=account)
    if accounts:
        addresses.next_version(db)


def _note_unwatched(change: Change, owner: str, accounts: int, is_wallet: bool) -> None:
    db = change.db
    was_known = db.run("DELETE FROM unwatched WHERE address = ?", owner)
    if accounts:
        db.run("INSERT INTO unwatched VALUES (?, ?, ?)", owner, is_wallet, accounts)
    if accounts and not was_known:
        fix = "start with --audit blocks" if is_wallet else f"reeflog address add --wallet {owner}"
        change.announce("address.tokens_unwatched", address=owner, accounts=accounts, fix=fix)


class _Balance(msgspec.Struct):
    address: str | None
    mint: str
    owner: str | None = None  # Of a balance that changed.
    authority: str | None = None  # Of one that did not.
    former_owner: str | None = None


class _Tokens(msgspec.Struct):
    slot: int
    token_changes: list[_Balance] | None
    token_state: list[_Balance] | None


_decode_tokens = msgspec.json.Decoder(_Tokens).decode
