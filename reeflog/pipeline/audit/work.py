"""The walk down an address's finalized index, one small step at a time.

A slot is listed only once all of its rows are in hand, which a row of a lower slot shows. A node
gives a short page for the true end of history, for a pruned ledger and for an anchor that it does
not know, so running out of rows is believed only when a second try agrees.
"""

from msgspec.structs import replace

from reeflog.base.keys import is_reserved
from reeflog.messages.audit import (
    PAGE_ROWS_MAX,
    TIP_MARGIN_SLOTS,
    Entry,
    Listed,
    Order,
    Ordered,
    Survey,
    Walk,
    page_size,
)
from reeflog.messages.wire import Outcome
from reeflog.pipeline.audit.survey import survey
from reeflog.runtime.jobs import Jobs
from reeflog.solana import blocks
from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.replies import SignatureInfo, err_text
from reeflog.solana.rpc import Rpc
from reeflog.solana.transaction import Slot

RESTARTS_MAX = 5
SEEK_SPAN_SLOTS = 500

_LIST = "getSignaturesForAddress"


def order(task: Order, rpc: Rpc) -> Outcome:
    signatures = rpc.block_signatures(task.slot)
    if signatures is None:
        raise rpc.error("getBlock", Reason.NO_BLOCK, f"no finalized block at slot {task.slot}")
    return Outcome(Ordered(task.slot, signatures))


def step(walk: Walk, rpc: Rpc) -> Outcome:
    if walk.seek is not None:
        return Outcome(rest=_seek_anchor(rpc, walk, walk.seek))
    try:
        page = rpc.signatures(walk.address, walk.before, walk.limit, walk.tip)
    except RpcError as error:
        if error.reason is not Reason.ANCHOR_UNKNOWN:
            raise
        return Outcome(rest=_restart(rpc, walk, from_head=False))

    outcome = _read(rpc, walk, page)
    if not _is_tied(walk, page):
        blocks.require_checkpoint(rpc)
    listed, rest = outcome.result, outcome.rest
    if isinstance(listed, Listed) and walk.before is None:
        listed = replace(listed, newest=page[0].signature if page else "")
    if isinstance(rest, Walk):
        rest = replace(rest, known=page[-1].signature if page else None)
    return Outcome(listed, rest=rest)


def _is_tied(walk: Walk, page: list[SignatureInfo]) -> bool:
    """Whether the page shows by itself that it is of the journal's chain, which saves a call."""
    if not page:
        return _is_still_empty(walk)
    return bool(walk.known) and walk.known in (walk.before, *(row.signature for row in page))


def _is_still_empty(walk: Walk) -> bool:
    """An empty page agrees with the last cadence's, and a probe has come between them."""
    return walk.known == "" and walk.before is None


def _read(rpc: Rpc, walk: Walk, page: list[SignatureInfo]) -> Outcome:
    if not page and _is_still_empty(walk):
        listed = _listing(rpc, walk, walk.floor, [])
        return Outcome(
            replace(listed, proves_through=min(listed.proves_through, walk.empty_through))
        )
    if _goes_back(walk, page):
        raise rpc.error(_LIST, Reason.BAD_REPLY, "the page does not continue from its anchor")
    rows = [*walk.partial]
    rows += (
        Entry(row.signature, row.slot, err_text(row.err), row.transaction_index, row.block_time)
        for row in page
        if walk.floor <= row.slot <= walk.top
    )
    if page and page[-1].slot < walk.floor:
        return Outcome(_listing(rpc, walk, walk.floor, rows))
    if len(page) < walk.limit:
        return _run_out(rpc, walk, rows, page_was_empty=not page)

    lowest = page[-1].slot
    density = len(page) / (page[0].slot - lowest + 1)
    rest = replace(
        walk,
        top=min(walk.top, lowest),
        before=page[-1].signature,
        partial=tuple(row for row in rows if row.slot == lowest),
        limit=page_size(density * (lowest - walk.floor + 1)),
    )
    if lowest >= walk.top:
        return Outcome(rest=rest)
    # Progress shows that whatever made the walk start over has passed.
    return Outcome(
        _listing(rpc, walk, lowest + 1, rows), rest=replace(rest, restarts=0, ran_out_at=None)
    )


def _goes_back(walk: Walk, page: list[SignatureInfo]) -> bool:
    """Whether it has rows of the last page again.

    An anchor that came from a block may be among the rows, if the chain has recorded it twice.
    """
    has_last_row = walk.before == walk.known and any(row.signature == walk.before for row in page)
    return has_last_row or bool(page and walk.partial and page[0].slot > walk.top)


def _listing(rpc: Rpc, walk: Walk, first_slot: int, rows: list[Entry]) -> Listed:
    return Listed(
        walk.address,
        first_slot,
        walk.top,
        [row for row in reversed(rows) if row.slot >= first_slot],
        rpc.endpoint.name,
        proves_through=min(walk.top, walk.tip - TIP_MARGIN_SLOTS),
        again=walk.again,
        at_once=walk.at_once,
        again_through=walk.again_through,
    )


def _run_out(rpc: Rpc, walk: Walk, rows: list[Entry], page_was_empty: bool) -> Outcome:
    last = rows[-1] if rows else None
    ending = last.signature if last else ""
    # This is also how an older node answers an anchor that it does not know.
    says_nothing = page_was_empty and walk.before is not None

    if says_nothing and walk.ran_out_at:  # It is no second try, so the first one is kept.
        return Outcome(rest=_restart(rpc, walk, from_head=True))
    if ending == walk.ran_out_at and not says_nothing:
        first_kept = _require_history(rpc, walk)
        listing = _listing(rpc, walk, max(walk.floor, first_kept), rows)
        if first_kept <= walk.floor:
            return Outcome(listing)
        below = replace(
            walk, top=first_kept - 1, seek=first_kept, before=None, partial=(), ran_out_at=None
        )
        return Outcome(listing, rest=below)

    # With no row to go back to, only the head of the index can give an answer that says anything.
    from_head = last is None and (walk.before is None or walk.ran_out_at == "")
    rest = replace(_restart(rpc, walk, from_head), ran_out_at=ending)
    if last is None or last.slot == walk.top:
        return Outcome(rest=rest)
    return Outcome(
        _listing(rpc, walk, last.slot + 1, rows),
        rest=replace(rest, top=last.slot, seek=last.slot + 1),
    )


def _restart(rpc: Rpc, walk: Walk, from_head: bool) -> Walk:
    if walk.restarts >= RESTARTS_MAX:
        detail = f"no anchor leads below slot {walk.top} after {RESTARTS_MAX} tries"
        raise rpc.error(_LIST, Reason.ANCHOR_UNKNOWN, detail)
    return replace(
        walk,
        # Some archives know an anchor only among the address's own rows.
        seek=None if from_head or walk.restarts == RESTARTS_MAX - 2 else walk.top + 1,
        before=None,
        partial=(),
        restarts=walk.restarts + 1,
        # A new size each time, lest the last row always fall at the very end of a page.
        limit=PAGE_ROWS_MAX - walk.restarts,
    )


def _seek_anchor(rpc: Rpc, walk: Walk, slot: int) -> Walk:
    """Try the next finalized block. `before` is exclusive, so it must lie above the walk's top."""
    if slot > walk.tip or walk.seeks_left == 0:  # The blocks of an idle cluster are empty.
        return replace(walk, seek=None)
    _require_history(rpc, walk)
    last = min(slot + SEEK_SPAN_SLOTS - 1, walk.tip)
    found = blocks.first_listed(rpc, slot, last)
    if found and (signatures := rpc.block_signatures(found)):
        return replace(walk, seek=None, before=signatures[0])
    return replace(walk, seek=(found or last) + 1, seeks_left=walk.seeks_left - 1)


def _require_history(rpc: Rpc, walk: Walk) -> int:
    """The first slot that the node's index has for this address."""
    first_kept = rpc.first_available_slot()
    why = f"pruned; first available block: {first_kept}"
    # A pruned node names a local slot below its first block, but serves nothing of that slot.
    if (
        is_reserved(walk.address)
        and (local := rpc.call("minimumLedgerSlot", [], Slot)) > first_kept
    ):
        first_kept = int(local)
        why = f"below the node's own ledger, which starts at {first_kept}, and no archive indexes "
        why += "a built-in program or a sysvar; use --audit blocks"
    if first_kept > walk.top:
        raise rpc.error(_LIST, Reason.HISTORY_MISSING, f"slots {walk.floor}-{walk.top} are {why}")
    return first_kept


JOBS: Jobs = {Survey: survey, Walk: step, Order: order}
