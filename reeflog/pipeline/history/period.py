"""Finding the slots of a period from a node, for the commands that cannot wait for the daemon."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from reeflog.base.errors import Refused
from reeflog.base.moments import Moment, Slot, Time
from reeflog.base.settings import Settings
from reeflog.journal import database
from reeflog.messages.commands import Note
from reeflog.messages.history import Dated
from reeflog.pipeline.history.dates import Search
from reeflog.pipeline.history.work import JOBS
from reeflog.pipeline.once import Once
from reeflog.runtime.client import commit_to
from reeflog.solana.failures import RpcError


class Period(NamedTuple):
    first_slot: int
    last_slot: int | None  # None: up to each address's origin.
    lack: str | None  # Why it starts later than was asked.


def find(once: Once, since: Moment, until: Moment | None) -> Period:
    """Where a time falls between two blocks, the slots between them are taken in."""
    if isinstance(since, Slot):
        first, lack = since.slot, None
    else:
        start = _search(once, since)
        first, lack = start.first_slot, start.lack
    if isinstance(until, Time):
        later = _search(once, until).later
        return Period(first, later.slot - 1 if later else None, lack)
    return Period(first, until.slot - 1 if until else None, lack)


def create_since(settings: Settings, program: str | None, since: Time) -> int:
    """Make a journal whose origin is at a time, and return that slot."""
    # A journal is made whole or not at all, so the search runs over a throwaway one.
    with tempfile.TemporaryDirectory() as directory:
        scratch = str(Path(directory, "scratch.db"))
        database.create(scratch)
        with Once(replace(settings, db=scratch, program=None), "init") as once:
            try:
                found = _search(once, since)
            except RpcError as error:
                raise Refused(f"init: cannot find the slot of {since}: {error}") from None
            genesis = once.db.fact("genesis_hash")
    if found.lack:
        raise Refused(f"init: {found.lack}; give a later --since, or --rpc a node that keeps more")
    is_new = not database.exists(settings.db)
    database.create(settings.db, program, found.first_slot)
    if is_new:  # The slot means nothing on another cluster.
        commit_to(settings.db, Note("genesis_hash", genesis), found)
    return found.first_slot


def _search(once: Once, time: Time) -> Dated:
    search = Search(once.context, time.seconds)
    list(once.run([search], JOBS))
    if search.found is None:
        assert search.failure
        raise RpcError(search.failure)
    return search.found
