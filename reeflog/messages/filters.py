"""Which events a consumer wants.

A row is left out only if it shows that it does not match. When the evidence is missing (the logs
are cut or unknown, say), the row is delivered: a consumer can ignore a row, but cannot notice one
that it never got.
"""

from typing import Any, Literal

import msgspec

from reeflog.base.errors import Refused
from reeflog.base.keys import is_address

BY_ITEM = ("event", "instruction", "mentions", "where")


class Filter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A row must meet every condition that is set, and any one value of a tuple meets it.

    `where` differs: all of its values must hold, of one event or instruction. It, `instruction`
    and `mentions` take an IDL to judge, so `matches` leaves them to an `ItemFilter`.
    """

    address: tuple[str, ...] = ()
    outcome: Literal["succeeded", "failed"] | None = None
    invoked: str | None = None
    log_contains: str | None = None
    event: tuple[str, ...] = ()
    instruction: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()
    where: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("address", *BY_ITEM):
            if isinstance(values := getattr(self, name), str):
                raise Refused(f"the {name} filter takes a list; write [{values!r}]")
        for address in (*self.address, self.invoked, *self.mentions):
            if address is not None and not is_address(address):
                raise Refused(f"cannot filter by {address!r}: an address is 32 bytes of base58")
        if self.outcome not in (None, "succeeded", "failed"):
            raise Refused(f"cannot filter by outcome {self.outcome!r}: use succeeded or failed")
        if "" in (self.log_contains, *self.event, *self.instruction, *self.where):
            raise Refused("cannot filter by empty text: give a value, or leave the filter out")

    def __bool__(self) -> bool:
        return any(msgspec.structs.astuple(self))

    def matches(self, row: dict[str, Any]) -> bool:
        outcome = "succeeded" if row["err"] is None else "failed"
        return (
            self.outcome in (None, outcome)
            and (not self.address or any(each in self.address for each in row["addresses"]))
            and (self.invoked is None or _may_have_invoked(row, self.invoked))
            and (self.log_contains is None or _may_have_logged(row, self.log_contains))
            and (not self.event or _may_have_emitted(row, self.event))
        )


def _has_whole_logs(row: dict[str, Any]) -> bool:
    return row.get("logs") is not None and not row.get("logs_truncated")


def _may_have_invoked(row: dict[str, Any], program: str) -> bool:
    # Only the runtime can start a line like this. A program's own lines start "Program log: ".
    invocation = f"Program {program} invoke ["
    if any(line.startswith(invocation) for line in row.get("logs") or ()):
        return True
    envelope = row.get("accounts")
    if envelope and any(each["program_id"] == program for each in _reached(envelope)):
        return True
    return not (_has_whole_logs(row) or (envelope and envelope["inner_known"]))


def _reached(envelope: dict[str, Any]) -> list[dict[str, Any]]:
    """An envelope's instructions, less those that come after the one that failed."""
    match envelope["err"]:
        case {"InstructionError": [int(failed), _]}:
            return [each for each in envelope["instructions"] if each["outer"] <= failed]
    return list(envelope["instructions"])


def _may_have_logged(row: dict[str, Any], text: str) -> bool:
    return not _has_whole_logs(row) or any(text in line for line in row["logs"])


def _may_have_emitted(row: dict[str, Any], names: tuple[str, ...]) -> bool:
    match row.get("decoded"):
        case {"events": [*events], **rest} if all(isinstance(each, dict) for each in events):
            named = any(event.get("name") in names for event in events)
            return named or not rest.get("events_complete", True)
    return True
