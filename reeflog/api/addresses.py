"""The set of watched addresses."""

from collections import defaultdict
from functools import partial
from typing import Annotated

import msgspec
from litestar import get, patch
from litestar.di import NamedDependency
from litestar.params import JSONBody, QueryParameter

from reeflog.api.errors import documented
from reeflog.api.served import ServedJournal
from reeflog.base.errors import Refused
from reeflog.journal import status
from reeflog.journal.reader import Reader
from reeflog.journal.status import PAGE_ADDRESSES, AddressPage
from reeflog.pipeline.addresses import edit
from reeflog.pipeline.addresses.file import Given

EDITS_MAX = 2000


class Addition(msgspec.Struct, forbid_unknown_fields=True):
    address: str
    label: str | None = None
    wallet: bool = False


class Edit(msgspec.Struct, forbid_unknown_fields=True):
    add: Annotated[list[Addition], msgspec.Meta(max_length=EDITS_MAX)] = []
    remove: Annotated[list[str], msgspec.Meta(max_length=EDITS_MAX)] = []


class Edited(msgspec.Struct):
    """The replies of `address add` and `address remove`, in one."""

    added: int
    already: int
    origin_slot: int | None
    removed: int
    absent: int
    program: str | None


@get("/v1/addresses", operation_id="listAddresses", responses=documented())
async def list_addresses(
    journal: NamedDependency[ServedJournal],
    after: Annotated[str | None, QueryParameter(description="A page's `next_after`.")] = None,
    limit: Annotated[int, QueryParameter(ge=1, le=PAGE_ADDRESSES)] = PAGE_ADDRESSES,
) -> AddressPage:
    """The watched addresses, in order of address."""
    return await journal.read(lambda reader: status.address_page(reader.db, after, limit))


@patch("/v1/addresses", operation_id="editAddresses", responses=documented("too_large"))
async def edit_addresses(journal: NamedDependency[ServedJournal], data: JSONBody[Edit]) -> Edited:
    """Watch and stop watching addresses. Sending it again changes nothing more."""
    return await journal.write(partial(_apply, data))


ROUTES = [list_addresses, edit_addresses]


def _apply(asked: Edit, reader: Reader) -> Edited:
    db, gone = reader.db, [Given(address) for address in asked.remove]
    by_kind: defaultdict[bool, list[Given]] = defaultdict(list)
    for each in asked.add:
        by_kind[each.wallet].append(Given(each.address, each.label))
    # It takes up to three commits, so whatever could refuse a later one is checked first.
    edit.check(db, [each for given in by_kind.values() for each in given], gone)
    if both := {each.address for each in asked.add}.intersection(asked.remove):
        raise Refused(f"{min(both)} is both added and removed; keep one")
    added = [edit.add(db, given, wallet=wallet, source="add") for wallet, given in by_kind.items()]
    removed = edit.remove(db, gone, source="remove")
    origins = [each.origin_slot for each in added if each.origin_slot is not None]
    return Edited(
        added=sum(each.added for each in added),
        already=sum(each.already for each in added),
        origin_slot=max(origins, default=None),
        **msgspec.structs.asdict(removed),
    )
