"""The ways in which a node fails us, classified in one place."""

import re
from enum import StrEnum

import msgspec

from reeflog.base.errors import ReeflogError


class Reason(StrEnum):
    RATE_LIMITED = "rate_limited"
    TIMEOUT = "timeout"
    TRANSPORT_ERROR = "transport_error"
    HTTP_ERROR = "http_error"
    BAD_REPLY = "bad_reply"
    TOO_LARGE = "too_large"
    TOO_MANY_KEYS = "too_many_keys"
    NODE_BEHIND = "node_behind"
    HISTORY_MISSING = "history_missing"
    ARCHIVE_DOWN = "archive_down"
    NO_BLOCK = "no_block"
    ANCHOR_UNKNOWN = "anchor_unknown"
    INVALID_KEY = "invalid_key"
    UNSUPPORTED_VERSION = "unsupported_version"
    WRONG_CLUSTER = "wrong_cluster"
    OTHER_CHAIN = "other_chain"
    UNKNOWN = "unknown"


_REASON_BY_CODE = {
    429: Reason.RATE_LIMITED,
    -32429: Reason.RATE_LIMITED,
    -32001: Reason.HISTORY_MISSING,
    -32004: Reason.NO_BLOCK,
    -32005: Reason.NODE_BEHIND,
    -32007: Reason.NO_BLOCK,
    -32009: Reason.NO_BLOCK,
    -32011: Reason.HISTORY_MISSING,
    -32014: Reason.NODE_BEHIND,
    -32015: Reason.UNSUPPORTED_VERSION,
    -32016: Reason.NODE_BEHIND,
    -32019: Reason.ARCHIVE_DOWN,
    -32020: Reason.ANCHOR_UNKNOWN,
}

# Providers put their limits under any code, such as that of a skipped slot.
_RATE_LIMIT = re.compile(
    r"rate[ _-]?limit|too many (requests|calls)|(request|rps|call)s? limit|\bquota\b|throttl"
    r"|(requests|units|calls) per (second|minute)|out of credits|credits? (limit|exhausted)"
    r"|max usage reached|capacity limit",
    re.IGNORECASE,
)
_KEY_LIMIT = re.compile(
    r"too many (inputs|keys|accounts|addresses|signatures)|limited to (a )?\d"
    r"|\b\d+ (keys|accounts|addresses|signatures)"
    r"|range (is )?too (large|wide|big)|max(imum)? (slot |block )?range|range (exceed|limit)",
    re.IGNORECASE,
)
_TAKE_KEYS = ("getMultipleAccounts", "getSignatureStatuses", "getBlocks")  # Its keys are slots.


def classify(code: int, message: str, method: str = "") -> Reason:
    if limit := _limit_in(message, method):
        return limit
    # -32602 also reports storage failures; only the text tells a refused key from those.
    if code == -32602 and message.startswith("Invalid param:"):
        return Reason.INVALID_KEY
    return _REASON_BY_CODE.get(code, Reason.UNKNOWN)


def classify_status(status: int, message: str, method: str) -> Reason:
    """A reply that is not HTTP 200 is never a word about the chain, whatever code it holds."""
    if status == 429:
        return Reason.RATE_LIMITED
    if status == 413 and method in _TAKE_KEYS:
        return Reason.TOO_MANY_KEYS
    return _limit_in(message, method) or Reason.HTTP_ERROR


def _limit_in(message: str, method: str) -> Reason | None:
    if _RATE_LIMIT.search(message):
        return Reason.RATE_LIMITED
    return Reason.TOO_MANY_KEYS if method in _TAKE_KEYS and _KEY_LIMIT.search(message) else None


def sentence_in(body: bytes) -> str:
    """What a provider says in the body of a refusal: its JSON message, page title or text."""
    try:
        said = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        said = body.decode(errors="replace").strip()
        if said.startswith("<"):
            title = re.search("<title>([^<]*)", said, re.IGNORECASE)
            said = title[1] if title else ""
    while said and isinstance(said, list | dict):
        if isinstance(said, list):
            said = said[0]
        else:
            said = next(filter(None, map(said.get, ("message", "error", "errors", "detail"))), "")
    return said.strip() if isinstance(said, str) else ""


class Failure(msgspec.Struct, frozen=True):
    """Why a task failed. Every field is safe to print."""

    reason: str
    detail: str = ""
    endpoint: str | None = None  # None if no endpoint is to blame.
    method: str = ""
    retry_after_s: float = 0

    def __str__(self) -> str:
        where = f"{self.method} on endpoint {self.endpoint}: " if self.endpoint else ""
        return f"{where}{self.reason}: {self.detail}"


class RpcError(ReeflogError):
    """A call gave no usable answer."""

    exit_code = 3

    def __init__(self, failure: Failure) -> None:
        super().__init__(str(failure))
        self.failure = failure
        self.reason = Reason(failure.reason)
        self.detail = failure.detail


class StreamError(ReeflogError):
    """A subscription ended. `detail` is safe to print."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(f"{reason}: {detail}")
        self.reason = reason
        self.detail = detail
