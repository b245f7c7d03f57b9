"""A View from plain values, so that every way of delivering refuses the same things alike."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec

from reeflog.base.errors import Refused
from reeflog.base.text import quote
from reeflog.journal.database import Database
from reeflog.journal.reader import View, require_matchable
from reeflog.messages.filters import BY_ITEM, Filter

if TYPE_CHECKING:
    from reeflog.decoding.model import Kind

Several = str | Sequence[str]

_KINDS: dict[str, "Kind"] = {"events": "event", "instructions": "instruction"}


def make_view(
    db: Database | None,
    *,
    program: str | None = None,
    logs: bool = True,
    with_accounts: bool = False,
    transfers: bool = False,
    idl: Several = (),
    decoder: Callable[[dict[str, Any]], Any] | None = None,
    items: str | None = None,
    all_items: bool = False,
    **filters: Any,
) -> View:
    """`filters` are those of `make_filter`. Without a journal, addresses are not looked up.

    An IDL that names no address is for `program`, or else for the journal's own.
    """
    wanted = make_filter(**filters)
    if db is not None:
        require_matchable(db, wanted)
        program = program or db.fact("program")
    if idl:
        from reeflog.decoding import load_idls  # Most readers never pay for this import.

        decoder = load_idls(several(idl), program)
    if all_items and items is None:
        raise Refused("all-items chooses among items; ask for the items events or instructions")
    view = View(logs, with_accounts, wanted, decoder, transfers=transfers)
    by_item = {name: values for name in BY_ITEM if (values := getattr(wanted, name))}
    return _with_items(view, by_item, items, all_items) if by_item or items else view


def make_filter(
    outcome: str | None = None,
    invoked: str | None = None,
    log_contains: str | None = None,
    **lists: Several,
) -> Filter:
    """`lists` are address, event, instruction, mentions and where: each one value, or several."""
    given: dict[str, Any] = {name: several(values) for name, values in lists.items()}
    given["outcome"] = outcome and outcome.lower()
    return Filter(invoked=invoked, log_contains=log_contains, **given)


def several(values: Several) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


def _with_items(
    view: View, by_item: dict[str, tuple[str, ...]], items: str | None, every: bool
) -> View:
    from reeflog.decoding.decoder import IdlDecoder
    from reeflog.decoding.filters import ItemFilter, ItemPicker

    if not isinstance(view.decoder, IdlDecoder):
        if view.decoder is not None and items is None and by_item.keys() == {"event"}:
            return view  # The names are those that the consumer's own decoder gives.
        what = "a list of items" if items else f"a filter by {max(by_item)}"
        raise Refused(f"{what} needs the program's IDL; give its file with --idl, or as `idl`")
    chosen = ItemFilter(view.decoder.idls, **by_item)
    rest = msgspec.structs.replace(view.filter, **dict.fromkeys(BY_ITEM, ()))
    if items is None:
        return replace(view, filter=rest, item_filter=chosen)
    if (kind := _KINDS.get(items.lower())) is None:
        raise Refused(f"there are no items {quote(items)}; use events or instructions")
    other = "instruction" if kind == "event" else "event"
    if other in by_item or kind not in chosen.kinds:
        raise Refused(f"the items are {kind}s, but the filter is of {other}s; change one")
    if view.transfers:
        raise Refused("transfers belong to a whole transaction; ask for them or for items")
    return replace(view, filter=rest, items=ItemPicker(kind, chosen, every), skips=False)
