"""A point in the chain's history, as a user names it: by a slot or by a time."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

SLOT_MAX = 2**62
SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
LATEST_S = 253_402_300_799  # The end of the year 9999.
FORMS = "a date such as 2026-12-01, a time such as 2026-12-01T09:30Z, an age such as 2h or 7d"


@dataclass(frozen=True, slots=True)
class Slot:
    slot: int

    def __str__(self) -> str:
        return f"slot {self.slot}"


@dataclass(frozen=True, slots=True)
class Time:
    seconds: int  # Unix time, as blocks carry it.

    def __str__(self) -> str:
        return f"{datetime.fromtimestamp(self.seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


Moment = Slot | Time


def parse(text: str, now: float) -> Moment:
    """Raises ValueError with the rest of a sentence that begins with the text."""
    text = text.strip()
    if number := re.fullmatch("(slot:)?([0-9]{1,19})", text, re.IGNORECASE):
        if not number[1] and (day := _compact_date(text)):
            raise ValueError(f"could be a date or a slot; write {day} or slot:{text}")
        if int(number[2]) <= SLOT_MAX:
            return Slot(int(number[2]))
    # Blocks carry whole seconds, so rounding up selects the same blocks at either end of a period.
    return Time(math.ceil(parse_time(text, now, forms=f"{FORMS}, or a slot")))


def parse_time(text: str, now: float, forms: str = FORMS) -> float:
    """Unix seconds. A time with no zone is UTC, and one before 1970 counts as 1970."""
    text = text.strip()
    if age := re.fullmatch("([0-9]{1,9})([smhdw])", text):
        return max(now - int(age[1]) * SECONDS_IN[age[2]], 0)
    if re.match(r"[0-9]{1,2}([/.-])[0-9]{1,2}\1[0-9]{2}", text):
        raise ValueError("is ambiguous, as day or month may come first; write it as YYYY-MM-DD")
    try:
        when = datetime.fromisoformat(text.upper())
    except ValueError:
        raise ValueError(f"is not a time; give {forms}") from None
    return min(max(when.replace(tzinfo=when.tzinfo or UTC).timestamp(), 0), LATEST_S)


def _compact_date(digits: str) -> str | None:
    if re.fullmatch("20[2-9][0-9]{5}", digits):
        with suppress(ValueError):
            return datetime.fromisoformat(digits).date().isoformat()
    return None
