"""Setting one holding's chain beside a node's reading of it."""

import shlex
from typing import Literal, NamedTuple

import msgspec

from reeflog.journal.database import Database
from reeflog.journal.proof import balances, breaks
from reeflog.journal.proof.breaks import OPEN, SLOTS_READ_MAX, Break
from reeflog.journal.proof.coverage import Span
from reeflog.messages.balances import AccountState, Holding
from reeflog.solana.transfers.chain import Statement

BLOCK_MEGABYTES = 5  # On mainnet.

Status = Literal["agrees", "differs", "broken", "unknown", "ahead", "no_events", "program"]
TROUBLED: tuple[Status, ...] = ("differs", "broken", "unknown")


class Reading(NamedTuple):
    holding: Holding
    slot: int
    state: AccountState

    @property
    def amount(self) -> int:
        (address, account, mint), state = self.holding, self.state
        if not mint:
            return state.lamports
        return state.amount if state.mint == mint and address in (account, state.owner) else 0


class BreakRow(msgspec.Struct, frozen=True):
    first_slot: int
    last_slot: int
    expected: str
    found: str
    state: str


class Reconciled(msgspec.Struct, frozen=True):
    """Amounts are decimal strings in base units, and null if they are not known."""

    address: str
    account: str
    mint: str | None
    decimals: int | None
    opening: str | None
    opening_slot: int | None
    changes: str | None
    closing: str | None
    closing_slot: int | None
    node: str
    node_slot: int
    breaks: list[BreakRow]
    status: Status
    fix: str | None


def reconciled(db: Database, reading: Reading, watermark: int, is_quiet: bool) -> Reconciled:
    """Every event through `watermark` must have been followed.

    `is_quiet` says that the account's listing has nothing between that and the reading.
    """
    holding = reading.holding
    first = breaks.watched_from(db, holding)
    span = Span(first or 0, reading.slot)
    stated = None if first is None else balances.statement(db, holding, span)
    found = [
        each._replace(state=breaks.next_state(db, each)) if each.state == "suspected" else each
        for each in breaks.of_holding(db, holding)
    ]
    if first is None or reading.state.is_program:
        verdict: tuple[Status, str | None] = ("program", None)
    else:
        verdict = _of_chain(db, found) or _of_end(db, reading, span, stated, watermark, is_quiet)
    opening_slot, closing_slot, opening, changes, closing = stated or (None,) * 5
    return Reconciled(
        holding.address,
        holding.account,
        holding.mint or None,
        balances.decimals_of(db, holding),
        _text(opening),
        opening_slot,
        _text(changes),
        _text(closing),
        closing_slot,
        str(reading.amount),
        reading.slot,
        [BreakRow(*each.span, str(each.expected), str(each.found), each.state) for each in found],
        *verdict,
    )


def fix_of(path: str, found: Break) -> str:
    """For a break that is open."""
    address = found.holding.address
    accept = f"accept it with {_command(path, address, '--accept')}"
    if found.state == "too_long":
        return f"{_mend(path, address, found.span.slots)}; or {accept}"
    if found.state == "unexplained":
        return (
            f"no block of slots {found.span} explains it; start the daemon on another endpoint and "
            f"{_mend(path, address, found.span.slots)}; or {accept}"
        )
    return (
        f"keep the daemon running, with an endpoint that has the blocks of slots {found.span}, and "
        f"it finds what is missing; if none has them, {accept}"
    )


def _of_chain(db: Database, found: list[Break]) -> tuple[Status, str] | None:
    for each in found:
        if each.state in OPEN:
            return "broken", fix_of(db.path, each)
    for each in found:
        if each.state == "suspected":
            return "unknown", _unsettled(each.span)
        if each.state == "unknown" and breaks.lacks_envelope(db, each.holding.address, each.span):
            return "unknown", _unread(db.path)
    return None


def _of_end(
    db: Database,
    reading: Reading,
    span: Span,
    stated: Statement | None,
    watermark: int,
    is_quiet: bool,
) -> tuple[Status, str | None]:
    holding = reading.holding
    if stated and stated.closing == reading.amount:
        return "agrees", None
    since = Span(stated.last_slot if stated else span.first, min(reading.slot, watermark))
    if breaks.lacks_envelope(db, holding.address, since):
        return "unknown", _unread(db.path)
    if stated is None:
        return "no_events", None
    if stated.closing is None:
        return "unknown", "its last envelope does not state its balance; its next one will"
    if reading.slot > watermark and not is_quiet:
        return "ahead", None
    if not breaks.is_settled(db, holding, since):
        return "unknown", _unsettled(since)
    # The span will have grown a little by the time that the command is run.
    slots = reading.slot - stated.last_slot
    return "differs", _mend(db.path, holding.address, slots + SLOTS_READ_MAX // 2)


def _mend(path: str, address: str, slots: int) -> str:
    if slots <= SLOTS_READ_MAX:
        return f"while the daemon is up, run {_command(path, address, '--mend')}"
    command = _command(path, address, "--mend", "--max-slots", str(slots))
    gigabytes = slots * BLOCK_MEGABYTES / 1000
    return (
        f"while the daemon is up, run {command}, which reads about {gigabytes:,.0f} GB on mainnet"
    )


def _command(path: str, *words: str) -> str:
    return f"`reeflog reconcile {shlex.join([*words, '--db', path])}`"


def _unread(path: str) -> str:
    return (
        "some of its events have no envelope; run "
        f"`reeflog hydrate --accounts --db {shlex.quote(path)}`, with --retry if it has given up"
    )


def _unsettled(span: Span) -> str:
    return f"slots {span} are still being fetched; run this again once the daemon has caught up"


def _text(amount: int | None) -> str | None:
    return None if amount is None else str(amount)
