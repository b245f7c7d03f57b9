"""A guard against doing a side effect twice, for consumers that get each event at least once.

    preparing -> prepared -> dispatched -> confirmed | reverted | succeeded | failed
        `-> cancelled

The fence only gives or denies permission. It never signs, sends or asks the chain.
"""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from reeflog.base.errors import Refused
from reeflog.fence.file import Damaged, open_fence, storage_errors

__all__ = ["Damaged", "Denied", "Fence", "Record", "ScopeBusy"]

Outcome = Literal["confirmed", "reverted", "succeeded", "failed"]
Phase = Literal["preparing", "prepared", "dispatched", "cancelled"] | Outcome

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
ID_BYTES_MAX = 128
SCOPE_BYTES_MAX = 256
VALUE_BYTES_MAX = 2**16


class ScopeBusy(Refused):
    """Another operation has the scope."""


class Denied(Refused):
    """The record is unknown, has another owner, or is in a phase that forbids the step."""


class Record(msgspec.Struct, frozen=True):
    id: str
    owner: str | None  # None from `reserve` when the id was known.
    intent: Any
    phase: Phase
    raw: bytes | None
    hash: str | None  # SHA-256 of `raw`, in hex.
    receipt: Any
    acknowledged: bool


class _Row(NamedTuple):
    scope: str
    id: str
    owner: str
    intent: str
    phase: Phase = "preparing"
    raw: bytes | None = None
    hash: str | None = None
    receipt: str | None = None
    acknowledged: int = 0

    @property
    def has_scope(self) -> bool:
        return not self.acknowledged and self.phase != "cancelled"

    def checksum(self) -> str:
        return hashlib.sha256(json.dumps(self, default=bytes.hex).encode()).hexdigest()

    def record(self) -> Record:
        return Record(
            self.id,
            self.owner,
            json.loads(self.intent),
            self.phase,
            self.raw,
            self.hash,
            json.loads(self.receipt or "null"),
            bool(self.acknowledged),
        )


class Fence(AbstractContextManager["Fence"]):
    """One scope of a fence file. Every step is on disk when it returns.

    Threads may share an instance. Each process opens its own, after any fork.
    """

    def __init__(
        self, path: str | os.PathLike[str], scope: str, history_limit: int = 100_000
    ) -> None:
        _check_name("scope", scope, SCOPE_BYTES_MAX)
        if type(history_limit) is not int or history_limit < 1:
            raise Refused(f"history_limit is {history_limit!r}; give a whole number of 1 or more")
        self.path = os.fspath(path)
        self.scope = scope
        self.history_limit = history_limit
        self._db = open_fence(self.path)
        self._lock = threading.Lock()

    def reserve(self, id: str, intent: Any) -> Record:
        """Take the scope for an operation. If `owner` is None, it was begun before: reconcile."""
        wanted = _canonical("intent", intent)
        with self._transaction("IMMEDIATE"):
            known = self._load(id)
            if known and known.intent != wanted:
                raise Refused(f"{id!r} was reserved with another intent; give new work a new id")
            if known and known.phase != "cancelled":
                return msgspec.structs.replace(known.record(), owner=None)
            if active := self._active():
                raise ScopeBusy(
                    f"the scope {self.scope!r} is taken by {active.id!r}, which is "
                    f"{active.phase}; see that through to `acknowledge` first"
                )
            if not known:
                self._make_room()
            return self._store(_Row(self.scope, id, secrets.token_hex(16), wanted))

    def prepare(self, id: str, owner: str, raw: bytes) -> Record:
        """Store the signed bytes. No others can ever take their place."""
        if not isinstance(raw, bytes) or not 1 <= len(raw) <= VALUE_BYTES_MAX:
            raise Refused(f"raw must be `bytes`, 1 to {VALUE_BYTES_MAX} of them")
        with self._owned(id, owner) as row:
            if (row.phase, row.raw) == ("prepared", raw):
                return row.record()
            _require(row, "prepare", "preparing")
            digest = hashlib.sha256(raw).hexdigest()
            return self._store(row._replace(phase="prepared", raw=raw, hash=digest))

    def dispatch(self, id: str, owner: str) -> Record:
        """Get the one permission to send `raw`. If this raises, do not send."""
        with self._owned(id, owner) as row:
            _require(row, "dispatch", "prepared")
            return self._store(row._replace(phase="dispatched"))

    def finish(self, id: str, owner: str, phase: Outcome, receipt: Any) -> Record:
        """Note how it ended. The scope stays taken."""
        if phase not in OUTCOMES:
            raise Refused(f"{phase!r} is no outcome; use one of {', '.join(OUTCOMES)}")
        proof = _canonical("receipt", receipt)
        with self._owned(id, owner) as row:
            if (row.phase, row.receipt) == (phase, proof):
                return row.record()
            _require(row, "finish", "dispatched")
            return self._store(row._replace(phase=phase, receipt=proof))

    def acknowledge(self, id: str, owner: str) -> Record:
        """Say that the outcome's consequences are stored, which frees the scope."""
        with self._owned(id, owner) as row:
            if row.acknowledged:
                return row.record()
            _require(row, "acknowledge", *OUTCOMES)
            return self._store(row._replace(acknowledged=1))

    def cancel_preparation(self, id: str, owner: str) -> Record:
        """Give up before any bytes are stored. This frees the scope, and the id for a new try."""
        with self._owned(id, owner) as row:
            _require(row, "cancel", "preparing")
            return self._store(row._replace(phase="cancelled"))

    def fetch(self, id: str) -> Record | None:
        """The record, with its owner token. None means that the id was never reserved."""
        with self._transaction("DEFERRED"):
            row = self._load(id)
        return row.record() if row else None

    def active(self) -> Record | None:
        """The record that has the scope, with the token that lets a restart carry on."""
        with self._transaction("DEFERRED"):
            row = self._active()
        return row.record() if row else None

    def close(self) -> None:
        with self._lock, storage_errors(self.path):
            self._db.close()

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _transaction(self, mode: Literal["DEFERRED", "IMMEDIATE"]) -> Iterator[None]:
        with self._lock, storage_errors(self.path):
            try:
                self._db.execute(f"BEGIN {mode}")
                yield
                self._db.execute("COMMIT")
            finally:
                if self._db.in_transaction:
                    self._db.execute("ROLLBACK")

    @contextmanager
    def _owned(self, id: str, owner: str) -> Iterator[_Row]:
        with self._transaction("IMMEDIATE"):
            row = self._load(id)
            if row is None:
                raise Denied(f"the scope {self.scope!r} has no record {id!r}; reserve it first")
            if row.owner != owner:
                raise Denied(f"that is not the owner token of {id!r}; leave it to its owner")
            yield row

    def _load(self, id: str) -> _Row | None:
        _check_name("id", id, ID_BYTES_MAX)
        found = self._db.row("SELECT * FROM records WHERE scope = ? AND id = ?", self.scope, id)
        if found is None:
            if id == self._active_id():
                raise Damaged.at(self.path, f"the record {id!r} is gone")
            return None
        row = _Row(*found[:-1])
        if row.checksum() != found[-1]:
            raise Damaged.at(self.path, f"the record {id!r} does not match its checksum")
        if row.has_scope != (id == self._active_id()):
            raise Damaged.at(self.path, f"the record {id!r} and its scope disagree")
        return row

    def _active_id(self) -> str | None:
        id: str | None = self._db.value("SELECT active FROM scopes WHERE scope = ?", self.scope)
        return id

    def _active(self) -> _Row | None:
        # Two places name it, so that damage to one cannot make the scope look free.
        id = self._active_id() or self._db.value(
            "SELECT id FROM records WHERE scope = ? AND NOT acknowledged AND phase != 'cancelled'",
            self.scope,
        )
        return None if id is None else self._load(id)

    def _make_room(self) -> None:
        records = self._db.value(
            """INSERT INTO scopes VALUES (?, 1, NULL)
               ON CONFLICT DO UPDATE SET records = records + 1 RETURNING records""",
            self.scope,
        )
        if records > self.history_limit:
            raise Refused(
                f"the scope {self.scope!r} holds {records - 1} records, and history_limit is "
                f"{self.history_limit}; open the fence with a higher one"
            )

    def _store(self, row: _Row) -> Record:
        # An upsert, because REPLACE would settle a clash over the scope by deleting a record.
        self._db.run(
            """INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
               ON CONFLICT (scope, id) DO UPDATE SET owner = ?3, phase = ?5, raw = ?6, hash = ?7,
                   receipt = ?8, acknowledged = ?9, checksum = ?10""",
            *row,
            row.checksum(),
        )
        active = row.id if row.has_scope else None
        self._db.run("UPDATE scopes SET active = ? WHERE scope = ?", active, self.scope)
        return row.record()


def _require(row: _Row, step: str, *phases: Phase) -> None:
    if row.phase not in phases:
        raise Denied(
            f"cannot {step} {row.id!r}: it is {row.phase}, not {' or '.join(phases)}; "
            "fetch it and go on from there"
        )


def _check_name(what: str, name: str, bytes_max: int) -> None:
    try:
        fits = isinstance(name, str) and 1 <= len(name.encode()) <= bytes_max
    except UnicodeEncodeError:
        fits = False
    if not fits:
        raise Refused(f"the {what} {name!r:.60} is unusable; give 1 to {bytes_max} bytes of text")


def _canonical(what: str, value: Any) -> str:
    """JSON in which equal values read the same, whatever the order of their keys."""
    try:
        text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
        # Once more, so that what `fetch` returns equals it: 9 sorts before 10, but "9" after "10".
        text = json.dumps(json.loads(text), sort_keys=True, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise Refused(f"the {what} is not JSON ({error}); give text, numbers or dicts") from None
    if len(text) > VALUE_BYTES_MAX:
        raise Refused(f"the {what} is over {VALUE_BYTES_MAX} bytes of JSON; give a hash of it")
    return text
