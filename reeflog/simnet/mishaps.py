"""What a script can do to one reply."""

from typing import Any, Literal

import msgspec

from reeflog.simnet import keys
from reeflog.simnet.jsonrpc import Call, param

Mishap = Literal[
    "hang", "drip", "html", "cut", "short_list", "null", "empty", "http_500", "http_429", "wild"
]
Action = int | Mishap | None

WILD_LEAP_SLOTS = 5_000_000
WILD_SHIFT_SLOTS = 3


def spoil(call: Call, result: Any, action: Action) -> Any:
    match action, result:
        case "null", _:
            return None
        case "empty", {"value": list()}:
            return result | {"value": []}
        case "empty", _:
            return []
        case "short_list", {"value": list(items)}:
            return result | {"value": items[:-1]}
        case "short_list", list():
            return result[:-1]
        case "wild", _ if result is not None:
            return _wild(call, result)
    return result


def _wild(call: Call, result: Any) -> Any:
    """A result that is well-formed and wrong."""
    match call.method:
        case "getSlot" | "getFirstAvailableBlock" | "minimumLedgerSlot":
            return result + WILD_LEAP_SLOTS
        case "getGenesisHash":
            return keys.address(f"not {result}")
        case "getBlock":
            emptied = {key: () for key in ("transactions", "signatures") if key in result}
            return result | emptied | {"blockhash": keys.address(f"not {result['blockhash']}")}
        case "getBlocks":
            # Every skipped slot gets a block. If there is none, the list runs one too far.
            first = param(call, 0, int)
            every = list(range(first, max(result, default=first - 1) + 1))
            return every if every != result else [*every, first + len(every)]
        case "getTransaction":
            return _shifted(msgspec.json.decode(result))
        case "getSignatureStatuses":
            return result | {"value": [each and _shifted(each) for each in result["value"]]}
    return result


def _shifted(placed: Any) -> Any:
    return placed | {"slot": placed["slot"] + WILD_SHIFT_SLOTS}
