"""A JSON-RPC client for the few methods that reeflog needs. It never retries and never sleeps."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import msgspec

from reeflog.base.http import NoReply, Reply
from reeflog.base.keys import is_signature
from reeflog.base.settings import Endpoint
from reeflog.solana import replies
from reeflog.solana.failures import (
    Failure,
    Reason,
    RpcError,
    classify,
    classify_status,
    sentence_in,
)
from reeflog.solana.transaction import Slot, Transaction

REPLY_MAX_BYTES = 64 * 2**20
REFUSAL_MAX_BYTES = 2**16
DETAIL_MAX_CHARS = 300
TRANSACTION_VERSION_MAX = 1

_WHOLE = {"encoding": "json", "maxSupportedTransactionVersion": TRANSACTION_VERSION_MAX}
_FINALIZED = {"commitment": "finalized"}


class _Answer(msgspec.Struct):
    id: int | str | None = None
    result: msgspec.Raw = msgspec.Raw()  # Absent is not null: it fails to decode.
    error: replies.Error | str | None = None  # A gateway may give a bare sentence.

    @property
    def refusal(self) -> replies.Error | None:
        return replies.Error(message=self.error) if isinstance(self.error, str) else self.error


_decode_answers = msgspec.json.Decoder(_Answer | list[_Answer]).decode


class Rpc:
    """One endpoint. Every method raises RpcError unless it has a well-formed answer."""

    def __init__(
        self,
        endpoint: Endpoint,
        post: Callable[[bytes], Reply],
        checkpoint: replies.Checkpoint | None = None,
    ) -> None:
        self.endpoint = endpoint
        self.checkpoint = checkpoint  # The newest block of the journal's chain that it has shown.
        self.calls: Counter[str] = Counter()
        self._post = post

    def genesis_hash(self) -> str:
        return str(self.call("getGenesisHash", [], str))

    def finalized_slot(self) -> int:
        return int(self.call("getSlot", [_FINALIZED], Slot))

    def first_available_slot(self) -> int:
        return int(self.call("getFirstAvailableBlock", [], Slot))

    def signatures(
        self, address: str, before: str | None, limit: int, min_context_slot: int
    ) -> list[replies.SignatureInfo]:
        """One page of the finalized address index, newest first."""
        method = "getSignaturesForAddress"
        config = {**_FINALIZED, "limit": limit, "minContextSlot": min_context_slot}
        if before:
            config["before"] = before
        rows = list(self.call(method, [address, config], list[replies.SignatureInfo]))
        if any(newer.slot < older.slot for newer, older in pairwise(rows)):
            raise self.error(method, Reason.BAD_REPLY, "the rows are not in slot order")
        if not all(is_signature(row.signature) for row in rows):
            raise self.error(method, Reason.BAD_REPLY, "a row has no usable signature")
        return rows

    def statuses(self, signatures: Sequence[str]) -> tuple[int, list[replies.Status | None]]:
        """The node's newest slot, and a status for each signature."""
        config = {"searchTransactionHistory": True}
        return self.call_for_each("getSignatureStatuses", signatures, config, replies.Status | None)

    def accounts(
        self, addresses: Sequence[str], data_bytes: int
    ) -> tuple[int, list[replies.Account | None]]:
        """The slot of the reading, and each account as it is now, its data cut to a length."""
        config = {
            "commitment": "confirmed",
            "encoding": "base64",
            "dataSlice": {"offset": 0, "length": data_bytes},
        }
        return self.call_for_each("getMultipleAccounts", addresses, config, replies.Account | None)

    def transactions(
        self, signatures: Sequence[str], commitment: str
    ) -> list[Transaction | RpcError | None]:
        """Ask in one request. None proves nothing: a failed read on the node gives null too."""
        method = "getTransaction"
        config = {**_WHOLE, "commitment": commitment}
        answers = self.exchange(method, [[each, config] for each in signatures], Transaction | None)
        return [
            self.error(method, Reason.BAD_REPLY, "the answer is about another transaction")
            if isinstance(answer, Transaction) and answer.signature != signature
            else answer
            for signature, answer in zip(signatures, answers, strict=True)
        ]

    def transaction(self, signature: str, commitment: str) -> Transaction | None:
        [answer] = self.transactions([signature], commitment)
        if isinstance(answer, RpcError):
            raise answer
        return answer

    def finalized_blocks(self, first_slot: int, last_slot: int) -> list[int]:
        slots = self.call("getBlocks", [first_slot, last_slot, _FINALIZED], list[Slot] | None)
        # Old Faithful gives null for none.
        return sorted(slot for slot in slots or () if first_slot <= slot <= last_slot)

    def block_signatures(self, slot: int) -> list[str] | None:
        """None if the node gives no finalized block, which does not prove a skipped slot."""
        block = self.block(slot, "signatures", "finalized", replies.BlockSignatures)
        return None if block is None else list(block.signatures)

    def block_transactions(self, slot: int) -> list[Transaction]:
        """Every transaction of a confirmed block; none if the node gives no block."""
        block = self.block(slot, "full", "confirmed", replies.Block)
        return [
            msgspec.structs.replace(
                transaction, slot=slot, block_time=block.block_time, transaction_index=index
            )
            for index, transaction in enumerate(block.transactions if block else ())
        ]

    def exchange(self, method: str, calls: Sequence[list[Any]], shape: Any) -> list[Any]:
        """Make one request. Each call gets its result or its own RpcError, in order."""
        self.calls[method] += len(calls)
        batch = [
            {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            for number, params in enumerate(calls)
        ]
        reply = self._send(method, msgspec.json.encode(batch if len(batch) > 1 else batch[0]))
        try:
            answers = _decode_answers(reply.body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self.error(method, Reason.BAD_REPLY, f"not a JSON-RPC reply: {error}") from None
        if isinstance(answers, _Answer):
            if len(calls) == 1:
                return [self._result(method, answers, shape, reply)]
            refusal = answers.refusal or replies.Error(message="one answer")
            limited = classify(refusal.code, refusal.message) is Reason.RATE_LIMITED
            reason = Reason.RATE_LIMITED if limited else Reason.BAD_REPLY
            raise self.error(method, reason, f"to a batch: {refusal.message}", reply.retry_after_s)
        by_id = {answer.id: answer for answer in answers}
        return [
            self._result(method, by_id.get(number, _Answer()), shape, reply)
            for number in range(len(calls))
        ]

    def error(self, method: str, reason: Reason, detail: str, retry_after_s: float = 0) -> RpcError:
        detail = self.endpoint.scrub(detail)[:DETAIL_MAX_CHARS]
        return RpcError(Failure(reason, detail, self.endpoint.name, method, retry_after_s))

    def _send(self, method: str, body: bytes) -> Reply:
        try:
            reply = self._post(body)
        except NoReply as error:
            raise self.error(method, Reason(error.reason), str(error)) from None
        if reply.status != 200:
            said = sentence_in(reply.body) if len(reply.body) <= REFUSAL_MAX_BYTES else ""
            reason = classify_status(reply.status, said, method)
            detail = f"HTTP {reply.status}: {said}" if said else f"HTTP {reply.status}"
            raise self.error(method, reason, detail, reply.retry_after_s)
        if reply.cut:
            raise self.error(method, Reason.TOO_LARGE, f"past {REPLY_MAX_BYTES >> 20} MiB")
        return reply

    def _result(self, method: str, answer: _Answer, shape: Any, reply: Reply) -> Any:
        if refusal := answer.refusal:
            reason = classify(refusal.code, refusal.message, method)
            if (method, refusal.code, reason) == ("getTransaction", -32009, Reason.NO_BLOCK):
                return None  # Old Faithful's word for a transaction that it does not have.
            detail = f"{refusal.message} ({refusal.code})"
            return self.error(method, reason, detail, reply.retry_after_s)
        try:
            return msgspec.json.decode(answer.result, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return self.error(method, Reason.BAD_REPLY, f"unexpected result: {error}")

    def call(self, method: str, params: list[Any], shape: Any) -> Any:
        [result] = self.exchange(method, [params], shape)
        if isinstance(result, RpcError):
            raise result
        return result

    def call_for_each(
        self, method: str, keys: Sequence[str], config: dict[str, Any], item: Any
    ) -> tuple[int, list[Any]]:
        """The slot of the reading, and one answer for each key."""
        answer = self.call(method, [keys, config], replies.InContext[list[item]])
        if len(answer.value) != len(keys):
            detail = f"{len(answer.value)} answers for {len(keys)} keys"
            raise self.error(method, Reason.BAD_REPLY, detail)
        return answer.context.slot, answer.value

    def block(self, slot: int, details: str, commitment: str, shape: Any) -> Any:
        config = {"commitment": commitment, "transactionDetails": details, "rewards": False}
        try:
            return self.call("getBlock", [slot, _WHOLE | config], shape | None)
        except RpcError as error:
            if error.reason is not Reason.NO_BLOCK:
                raise
            return None
