"""The JSON-RPC envelope, and the errors that an Agave node gives."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec

from reeflog.simnet import keys
from reeflog.simnet.tx import Json

T = TypeVar("T")

Count = Annotated[int, msgspec.Meta(ge=0)]

_MESSAGES = {
    429: "Too many requests for a specific RPC call",
    -32001: "Block cleaned up, does not exist on node",
    -32004: "Block not available for slot",
    -32005: "Node is unhealthy",
    -32007: "Slot was skipped, or missing due to ledger jump to recent snapshot",
    -32009: "Slot was skipped, or missing in long-term storage",
    -32011: "Transaction history is not available from this node",
    -32014: "Block status not yet available for slot",
    -32015: "Transaction version is not supported by the requesting client",
    -32016: "Minimum context slot has not been reached",
    -32019: "Failed to query long-term storage; please try again",
    -32020: "Transaction not found",
    -32600: "Invalid request",
    -32601: "Method not found",
    -32602: "Invalid params",
    -32603: "Internal error",
    -32700: "Parse error",
}


class Call(msgspec.Struct):
    method: str
    params: list[Any] | None = None
    id: int | str | msgspec.UnsetType | None = msgspec.UNSET  # A call without one gets no reply.
    jsonrpc: str | None = None


class _Slice(msgspec.Struct):
    offset: Count
    length: Count


class Config(msgspec.Struct, rename="camel"):
    """The options of every method. Like a real node, each ignores those that are not its own."""

    commitment: str | None = None  # An unknown one counts as none.
    min_context_slot: Count | None = None
    encoding: str | None = None
    max_supported_transaction_version: Annotated[int, msgspec.Meta(ge=0, le=255)] | None = None
    limit: Count | None = None
    before: str | None = None
    until: str | None = None
    search_transaction_history: bool = False
    transaction_details: Literal["full", "signatures", "none"] | None = None
    rewards: bool | None = None
    data_slice: _Slice | None = None


class CallError(Exception):
    """Becomes the `error` of a reply."""

    def __init__(self, code: int, message: str | None = None, data: Any = None) -> None:
        self.error: Json = {"code": code, "message": message or _MESSAGES.get(code, "Error")}
        if code == -32005:
            data = {"numSlotsBehind": None}
        if data:
            self.error["data"] = data

    def reply(self, call_id: Any = None) -> Json:
        return {"jsonrpc": "2.0", "error": self.error, "id": call_id}


def success(call: Call, result: Any) -> Json:
    return {"jsonrpc": "2.0", "result": result, "id": call.id}


def read_request(body: bytes | str, shape: Any) -> Any:
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.ValidationError as error:
        in_batch = "at `$[" in str(error)
        raise CallError(-32700 if in_batch else -32600) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise CallError(-32700) from None


def require_params(call: Call, least: int, most: int) -> None:
    given = call.params or []
    if len(given) < least:
        raise CallError(-32602, f"`params` should have at least {least} argument(s)")
    if given and not most:
        raise CallError(-32602, "Invalid parameters: No parameters were expected", repr(given))
    if len(given) > most:
        expected = f"Expected from {least} to {most} parameters."
        raise CallError(-32602, f"Invalid parameters: {expected}", f'"Got: {len(given)}"')


def param(call: Call, position: int, shape: type[T], default: Any = None) -> T:
    """One parameter, checked. `default` stands in if it is absent or null."""
    params = call.params or []
    value = params[position] if position < len(params) else None
    try:
        return msgspec.convert(default if value is None else value, shape)
    except msgspec.ValidationError as error:
        raise CallError(-32602, f"Invalid params: {error}") from None


def require_key(text: str, size: int) -> str:
    if not keys.decode(text, size):
        cause = "WrongSize" if set(text.encode()) <= set(keys.BASE58_DIGITS) else "Invalid"
        raise CallError(-32602, f"Invalid param: {cause}")
    return text
