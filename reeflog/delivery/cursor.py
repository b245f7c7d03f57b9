"""A consumer's position, and the cursors that keep it in memory or in files."""

import codecs
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from reeflog.base.errors import Refused
from reeflog.base.text import quote

FORMAT = 1
FILE_MAX_BYTES = 1024
VALUE_MAX = 2**63 - 1


PositionT = TypeVar("PositionT")


class Position(NamedTuple):
    """The consumer has had every event up to `seq`, and their retractions up to `reorg_id`."""

    seq: int  # On the settled channel, it counts positions.
    reorg_id: int


class Cursor(Protocol[PositionT]):
    def read(self) -> PositionT | None: ...

    def write(self, value: PositionT, /) -> None: ...

    def tick(self) -> None:
        """The feed is waiting for news."""
        return


class MemoryCursor(Cursor[PositionT]):
    """It passes its position on to a store, if it has one, at most every so many seconds."""

    def __init__(
        self, position: PositionT, store: Cursor[PositionT] | None = None, every_s: float = 0
    ) -> None:
        self.position = position
        self._store, self._every_s = store, every_s
        self.saved, self._saved_at = store.read() if store else None, float("-inf")

    def resume(self, after: int | None) -> None:
        """Go to the stored position, if there is one, and then behind the event `after`."""
        at: Any = self.position if self.saved is None else self.saved
        if after is not None:
            at = at._replace(seq=after) if isinstance(at, Position) else after
        self.position = at

    def read(self) -> PositionT:
        return self.position

    def write(self, value: PositionT) -> None:
        self.position = value
        self.tick()

    def tick(self) -> None:
        if time.monotonic() - self._saved_at >= self._every_s:
            self.save()

    def save(self) -> None:
        if self._store and self.position != self.saved:
            self._store.write(self.position)
            self.saved, self._saved_at = self.position, time.monotonic()


class PairedCursor(Cursor[Position]):
    def __init__(self, events: Cursor[int], reorgs: Cursor[int], first_reorg: int = 0) -> None:
        self._events, self._reorgs, self._first_reorg = events, reorgs, first_reorg

    def read(self) -> Position | None:
        seq, reorg_id = self._events.read(), self._reorgs.read()
        if seq is None:
            return None
        return Position(seq, self._first_reorg if reorg_id is None else reorg_id)

    def write(self, position: Position) -> None:
        # In this order, a crash between the two leaves a true position: the events come again,
        # with their retractions. In the other, a retraction could come again after its replacement.
        self._reorgs.write(position.reorg_id)
        self._events.write(position.seq)


class _Stored(msgspec.Struct):
    v: int
    channel: str
    journal: str
    value: int


class CursorFile(Cursor[int]):
    def __init__(self, path: str | Path, channel: str, journal_id: str) -> None:
        self.path = Path(path)
        self._channel = channel
        self._journal_id = journal_id

    def read(self) -> int | None:
        """None if there is no file yet."""
        try:
            with self.path.open("rb") as file:
                data = file.read(FILE_MAX_BYTES + 1)
        except FileNotFoundError:
            return None
        except OSError as error:
            raise Refused(f"cannot read cursor file {self.path}: {error.strerror}") from None
        # PowerShell's `>` writes UTF-16.
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if wide else "utf-8-sig", "backslashreplace").strip()
        try:
            if len(data) > FILE_MAX_BYTES:
                raise ValueError("is too large to be a cursor")
            return self._parse(text)
        except ValueError as error:
            raise Refused(
                f"cursor file {self.path} {error}: it holds {quote(text)}; give another --cursor, "
                "write a whole number into it, or delete it to start from the beginning"
            ) from None

    def write(self, value: int) -> None:
        stored = _Stored(FORMAT, self._channel, self._journal_id, value)
        target = self.path.resolve()  # A symbolic link stays one.
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(msgspec.json.encode(stored) + b"\n")
                file.flush()
                os.fsync(file.fileno())
            # Should a crash undo the rename, the old cursor is back and rows merely come again.
            draft.replace(target)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise Refused(
                f"cannot write cursor file {self.path}: {error.strerror}; the cursor has not "
                "moved, so the rows just delivered will come again"
            ) from None

    def _parse(self, text: str) -> int:
        value = int(text) if text.isascii() and text.isdigit() else self._parse_json(text)
        if not 0 <= value <= VALUE_MAX:
            raise ValueError("has a position out of range")
        return value

    def _parse_json(self, text: str) -> int:
        try:
            stored = msgspec.convert(json.loads(text), _Stored)
        except (ValueError, RecursionError, msgspec.ValidationError):
            raise ValueError("is neither a cursor nor a whole number") from None
        if stored.v != FORMAT:
            raise ValueError(f"has format {stored.v}, and this reeflog reads {FORMAT}")
        if stored.channel.lower() != self._channel:
            raise ValueError(f"is for the {stored.channel} channel, not {self._channel}")
        if stored.journal.lower() != self._journal_id:
            raise ValueError(f"is for journal {stored.journal}, and this is {self._journal_id}")
        return stored.value
