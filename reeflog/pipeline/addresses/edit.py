"""Adding and removing addresses, with or without a daemon.

Everything is checked before anything is written. It is then written in order of address and in
small commits, so that new events never wait long. Running it again completes an interrupted run.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice

import apsw
import msgspec

from reeflog.base.errors import Refused
from reeflog.base.keys import is_address
from reeflog.base.text import quote
from reeflog.base.urls import mask
from reeflog.journal import addresses
from reeflog.journal.database import Database, write_errors
from reeflog.journal.locks import daemon_lock
from reeflog.journal.proof import coverage
from reeflog.messages.commands import Unwatch, Watch
from reeflog.messages.history import AskHistory, AskHistorySince
from reeflog.messages.wire import Result
from reeflog.pipeline.addresses.file import Given
from reeflog.runtime.client import JournalClient

CHUNK_ADDRESSES = 2000
LABEL_MAX_CHARS = 200

_SCRATCH = "a temporary file"
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Added(msgspec.Struct):
    added: int
    already: int
    origin_slot: int | None  # None before the first start, whose origin they will share.
    program: str | None


class Removed(msgspec.Struct):
    removed: int
    absent: int
    program: str | None


def add(
    db: Database,
    given: Iterable[Given],
    *,
    wallet: bool = False,
    label: str | None = None,
    mints: Sequence[str] = (),
    since_slot: int | None = None,
    since_time: int | None = None,
    source: str = "the list",
) -> Added:
    """`label` is for those that have none of their own. `source` names the list in a refusal.

    The daemon finds the slot of `since_time`, which is in Unix seconds.
    """
    _check_options(db, wallet, label, mints, since_slot)
    report = Added(0, 0, None, db.fact("program"))
    with closing(_Sorted(given, source)) as chunks, JournalClient(db.path) as client:
        _require_room(db, chunks)
        for chunk in chunks:
            keys = list(chunk)
            labels = {key: text for key, own in chunk.items() if (text := own or label)}
            orders: list[Result] = [Watch(keys, wallet, labels, tuple(mints))]
            if since_slot is not None:
                orders.append(AskHistory(keys, since_slot))
            if since_time is not None:
                orders.append(AskHistorySince(keys, since_time))
            tally = client.commit(*orders)
            report.added += tally["addresses_added"]
            report.already += len(keys) - tally["addresses_added"]
            if (origin := addresses.latest_origin(db, keys, wallet=wallet)) is not None:
                report.origin_slot = max(report.origin_slot or 0, origin)
    return report


def remove(db: Database, given: Iterable[Given], *, source: str = "the list") -> Removed:
    report = Removed(0, 0, db.fact("program"))
    unlabelled = (each._replace(label=None) for each in given)
    with closing(_Sorted(unlabelled, source)) as chunks, JournalClient(db.path) as client:
        _require_removable(db, chunks)
        for chunk in chunks:
            removed = client.commit(Unwatch(list(chunk)))["addresses_removed"]
            report.removed += removed
            report.absent += len(chunk) - removed
    return report


def check(db: Database, to_add: Iterable[Given], to_remove: Iterable[Given]) -> None:
    """Refuse what `add` or `remove` would, for a caller that makes several such calls."""
    with closing(_Sorted(to_add, "add")) as added, closing(_Sorted(to_remove, "remove")) as removed:
        _require_room(db, added)
        _require_removable(db, removed)


def require_kept(db: Database, since_slot: int, flag: str) -> None:
    if since_slot < (first_kept := coverage.first_kept_slot(db)):
        raise Refused(
            f"{db.path} is pruned below slot {first_kept}, so it cannot take history from slot "
            f"{since_slot}; give {flag} {first_kept}, or use another --db"
        )


class _Sorted:
    """A checked list of any length, in a scratch file. It yields chunks of labels by address."""

    def __init__(self, given: Iterable[Given], source: str) -> None:
        self._scratch = apsw.Connection("")
        with write_errors(_SCRATCH), self._scratch as scratch:
            scratch.execute("CREATE TABLE given (address, label, line)")
            checked = (_checked(each, source) for each in given)
            scratch.executemany("INSERT INTO given VALUES (?, ?, ?)", checked)
            scratch.execute("CREATE INDEX by_address ON given (address, label, line)")
            clash = scratch.execute(
                """SELECT address, min(line), max(line) FROM given WHERE label IS NOT NULL
                   GROUP BY address HAVING min(label) != max(label) LIMIT 1"""
            ).get
        if clash:
            address, first, last = clash
            where = f"{source}, lines {first} and {last}" if last else source
            raise Refused(f"{where}: {address} has two labels; keep one")

    def __contains__(self, address: object) -> bool:
        sql = "SELECT 1 FROM given WHERE address = ? LIMIT 1"
        return isinstance(address, str) and bool(self._scratch.execute(sql, (address,)).get)

    def __iter__(self) -> Iterator[dict[str, str | None]]:
        rows = self._scratch.execute("SELECT address, max(label) FROM given GROUP BY 1 ORDER BY 1")
        while chunk := dict(islice(rows, CHUNK_ADDRESSES)):
            yield chunk

    def close(self) -> None:
        self._scratch.close(force=True)


def _checked(given: Given, source: str) -> Given:
    if is_address(given.address):
        problem = _label_problem(given.label)
    else:
        problem = f"{quote(mask(given.address))} is not an address; give 32 bytes in base58"
    if problem:
        raise Refused(f"{source}, line {given.line}: {problem}" if given.line else problem)
    return given


def _label_problem(label: str | None) -> str | None:
    if label and len(label) > LABEL_MAX_CHARS:
        return f"the label {quote(label)} is too long; give {LABEL_MAX_CHARS} characters at most"
    if label and _NOT_TEXT.search(label):
        return f"the label {quote(label)} has a control character; give one line of text"
    return None


def _check_options(
    db: Database, wallet: bool, label: str | None, mints: Sequence[str], since_slot: int | None
) -> None:
    if problem := _label_problem(label):
        raise Refused(problem)
    if mints and not wallet:
        raise Refused("--mint limits the token accounts of a wallet; give --wallet as well")
    for mint in mints:
        _checked(Given(mint), "--mint")
    if since_slot is not None:
        require_kept(db, since_slot, "--since-slot")


def _require_removable(db: Database, chunks: _Sorted) -> None:
    if (program := db.fact("program")) in chunks:
        raise Refused(f"{program} is the identity of {db.path}; use another --db to do without it")


def _require_room(db: Database, chunks: _Sorted) -> None:
    if db.audit() != "index" or not daemon_lock(db.path).is_held():
        return
    more = 0
    for chunk in chunks:
        if more := more + len(chunk) - len(addresses.among(db, chunk)):
            addresses.require_room(db, more)
