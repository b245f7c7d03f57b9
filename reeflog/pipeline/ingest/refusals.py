"""Which addresses a gRPC server objects to. It refuses a filter whole, and ends the stream."""

import re
from collections.abc import Sequence


def culprits(detail: str, asked: Sequence[str], accepted: Sequence[str]) -> list[str]:
    """What to leave out of `asked`, which is never nothing. `accepted` is a filter that worked."""
    words = set(re.findall(r"\w+", detail))
    if named := [address for address in asked if address in words]:
        return named
    known = set(accepted)
    limit = re.search(r"only (\d{1,9}) allowed", detail)
    if limit and int(limit[1]) < len(asked):
        return sorted(asked, key=lambda address: address not in known)[int(limit[1]) :]
    return [address for address in asked if address not in known] or list(asked)
