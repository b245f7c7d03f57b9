"""Looking up one signature, or one address. The commands and the HTTP API share these."""

from collections.abc import Callable
from typing import Literal

import msgspec

from reeflog.base.errors import Refused
from reeflog.base.keys import is_signature
from reeflog.base.moments import Moment
from reeflog.base.text import quote
from reeflog.base.urls import mask
from reeflog.delivery.feed import Batch
from reeflog.delivery.rows import Retraction, decode_event, decode_retraction
from reeflog.journal import addresses, signatures
from reeflog.journal.database import Database, storage_errors
from reeflog.journal.places import Range
from reeflog.journal.proof import coverage, periods
from reeflog.journal.proof.coverage import Span
from reeflog.journal.reader import PAGE_ROWS_MAX, Reader, Row, View, require_matchable
from reeflog.journal.webhooks import fates
from reeflog.journal.webhooks.fates import Fate
from reeflog.messages.filters import Filter
from reeflog.messages.signatures import Located
from reeflog.solana.failures import RpcError
from reeflog.solana.transfers import Entry, Transfer

Why = Literal[
    "not_watched",
    "before_origin",
    "pruned",
    "not_yet_proven",
    "missed",
    "unknown_to_node",
    "not_in_journal",
]
Locator = Callable[[str], Located | None]

_WHOLE = View(with_accounts=True, skips=False, transfers=True, waits=False)
_TRANSFER_KEYS = ("entries", "transfers", "memos")


class Shown(msgspec.Struct, frozen=True):
    """The event is the one that stands, or else the last. It has the keys of `tail --settled`."""

    signature: str
    found: bool
    event: dict[str, object] | None = None
    entries: list[Entry] | None = None
    transfers: list[Transfer] | None = None
    memos: list[str] | None = None
    retractions: list[Retraction] = []  # Of this event, and of earlier ones of its signature.
    webhooks: list[Fate] = []
    why: Why | None = None
    detail: str | None = None


def show(reader: Reader, signature: str, locate: Locator | None = None) -> Shown:
    """`locate` asks a node, and is called only if the journal lacks the signature."""
    if not is_signature(signature):
        raise Refused(f"{quote(mask(signature))} is not a signature; give 64 bytes in base58")
    if shown := _kept(reader, signature):
        return shown
    located, trouble = None, "`reeflog show` with --rpc or --settings asks a node which"
    try:
        located = locate(signature) if locate else None
    except RpcError as error:
        trouble = f"the node could not be asked which: {error}"
    with storage_errors(reader.db.path), reader.db:
        why, detail = _why_not(reader.db, signature, located, trouble)
        # It may have come in while the node was asked.
        return (located and _kept(reader, signature)) or Shown(
            signature, False, why=why, detail=detail
        )


def history_range(
    db: Database,
    address: str,
    since: Moment | None = None,
    until: Moment | None = None,
    settled: bool = False,
) -> Range:
    """Refuses an address that the journal neither watches nor has an event of."""
    require_matchable(db, Filter(address=(address,)))
    return Range(address, *periods.slots_of(db, since, until), settled)


def history(
    reader: Reader, wanted: Range, view: View, after: int | None = None, limit: int = PAGE_ROWS_MAX
) -> Batch[Row, int]:
    """One page, in chain order. There may be more while `position` differs from `after`."""
    page = reader.read_range(wanted, after, limit, view)
    return Batch(page.rows, page.after, page.cursor, page.hold, page.skipped)


def _kept(reader: Reader, signature: str) -> Shown | None:
    with storage_errors(reader.db.path), reader.db:
        seqs = signatures.seqs_of(reader.db, signature)
        if not seqs:
            return None
        taken_back = {seq: row for seq in seqs if (row := reader.retraction_of(seq))}
        seq = next((seq for seq in seqs if seq not in taken_back), seqs[-1])
        [row] = reader.read_seqs([seq], _WHOLE).rows
        typed, plain = decode_event(row.json), msgspec.json.decode(row.json)
        return Shown(
            signature,
            True,
            {key: value for key, value in plain.items() if key not in _TRANSFER_KEYS},
            typed.entries,
            typed.transfers,
            typed.memos,
            [decode_retraction(each.json) for each in taken_back.values()],
            fates.of_event(reader.db, seq),
        )


def _why_not(
    db: Database, signature: str, located: Located | None, trouble: str
) -> tuple[Why, str]:
    if slot := signatures.waiting_slot(db, signature):
        return "not_yet_proven", f"the audit has found it in slot {slot}, and it is being fetched"
    if located is None:
        return "not_in_journal", f"{_what_is_ruled_out(db)}; {trouble}"
    if located.slot is None:
        return "unknown_to_node", (
            f"endpoint {located.endpoint} has no such transaction: it never landed, has not landed "
            "yet, is of another cluster, or is older than that node keeps"
        )
    named = {key for key in located.keys if db.watches(key)}
    named |= addresses.wallets_among(db, located.owners)
    if not named:
        return "not_watched", f"it is in slot {located.slot}, and mentions nothing that is watched"
    return _why_not_of(db, sorted(named), located.slot)


def _why_not_of(db: Database, named: list[str], slot: int) -> tuple[Why, str]:
    """The address that comes nearest to covering the slot decides."""
    reasons = {
        next(
            (each.reason for each in periods.shortfalls(db, Span(slot, slot), address)), None
        ): address
        for address in named
    }
    where = f"it is in slot {slot}"
    if address := reasons.get(None):
        return "missed", (
            f"{where} and mentions {address}, whose listings left it out or whose --mint excludes "
            f"it; run `reeflog reconcile {address} --mend`"
        )
    if reasons.keys() - {"pruned", "before_origin"}:
        return "not_yet_proven", f"{where}, which is not proven yet; the daemon will fetch it"
    if "pruned" in reasons:
        return "pruned", f"{where}, which has been pruned"
    address = reasons["before_origin"]
    return "before_origin", (
        f"{where}, before the origin of {address}; "
        f"`reeflog address add {address} --since-slot {slot}` fetches it"
    )


def _what_is_ruled_out(db: Database) -> str:
    first, last = coverage.floor(db, coverage.ALL), db.fact("complete_through_slot")
    if first is None or last < first:
        return "no slot is proven yet, so it may be yet to come, or mention nothing watched"
    return (
        f"slots {first}-{last} are complete, so it is outside them, mentions nothing that was "
        "watched at its slot, or is not on the chain"
    )
