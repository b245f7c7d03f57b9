"""What a request holds and what its answer means. Nothing here does I/O."""

import base64
import hmac
from collections.abc import Sequence
from typing import NamedTuple

from reeflog.journal.webhooks.deliveries import Outgoing
from reeflog.messages.webhooks import Kind, Step, Target
from reeflog.solana.failures import Failure, Reason

REFUSED = "refused"
DEAD_LETTER = "dead_letter"
BUSY = "busy"


class Request(NamedTuple):
    body: bytes
    headers: dict[str, str]


def request(target: Target, kind: Kind, items: Sequence[Outgoing], now_s: int) -> Request:
    first, last = items[0], items[-1]
    number = last.seq if kind == "event" else last.id
    if kind == "event" and target.batch:
        body = b'{"items":[%b],"type":"batch"}' % b",".join(item.body for item in items)
        name = f"{target.id}:batch:{first.id}-{last.id}"
    else:
        body, name = first.body, f"{target.id}:{kind}:{number}"
    headers = {
        "X-Reeflog-Signature": f"sha256={_mac(target.secret.encode(), body).hex()}",
        "X-Reeflog-Event-Id": name,
        "X-Reeflog-Seq": str(number),
    }
    if target.standard_keys:
        signed = f"{name}.{now_s}.".encode() + body
        marks = (base64.b64encode(_mac(key, signed)).decode() for key in target.standard_keys)
        headers["webhook-id"] = name
        headers["webhook-timestamp"] = str(now_s)
        headers["webhook-signature"] = " ".join(f"v1,{mark}" for mark in marks)
    return Request(body, headers)


def judge(status: int, retry_after_s: float) -> Failure | None:
    """None for a delivery. The reply's body is never quoted: it might echo a secret."""
    if 200 <= status < 300:
        return None
    reason: str = Reason.RATE_LIMITED if status == 429 else Reason.HTTP_ERROR
    if 300 <= status < 500 and status not in (408, 425, 429):
        reason = REFUSED
    redirect = " (redirects are not followed)" if 300 <= status < 400 else ""
    return Failure(reason, f"HTTP {status}{redirect}", retry_after_s=retry_after_s)


def step_after(failure: Failure, target: Target, kind: Kind, items: Sequence[Outgoing]) -> Step:
    if failure.reason != REFUSED or kind == "reorg":
        return "retry"
    if len(items) > 1:
        return "narrow"
    return "quarantine" if 0 < target.dead_letter_after <= items[0].refusals + 1 else "count"


def _mac(key: bytes, message: bytes) -> bytes:
    return hmac.digest(key, message, "sha256")
