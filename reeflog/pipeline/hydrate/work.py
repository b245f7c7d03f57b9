"""Fetching whole transactions, for their logs and their envelopes."""

from reeflog.messages.hydrate import NULL_ANSWER, Enrich, Fetched, Hydrate, Miss, Wanted
from reeflog.messages.ingest import TxRecord
from reeflog.messages.wire import Outcome
from reeflog.pipeline import records
from reeflog.pipeline.hydrate.enrich import enrich
from reeflog.runtime.jobs import Jobs
from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.rpc import Rpc
from reeflog.solana.transaction import Transaction


def hydrate(task: Hydrate, rpc: Rpc) -> Outcome:
    if task.by_block:
        return _from_block(rpc, task.wanted)
    found: list[TxRecord] = []
    misses: list[Miss] = []
    errors: list[RpcError] = []
    for start in range(0, len(task.wanted), rpc.endpoint.batch):
        batch = task.wanted[start : start + rpc.endpoint.batch]
        for wanted, answer in zip(batch, _ask(rpc, batch), strict=True):
            try:
                judged = _judge(wanted, _first_record(rpc, wanted, answer), task.first_kept)
            except RpcError as error:
                errors.append(error)
                # Resting the key as well keeps one that always fails from blocking the rest.
                if error.reason is not Reason.RATE_LIMITED:
                    misses.append(Miss(wanted.signature, wanted.slot, "owed", str(error)))
            else:
                if isinstance(judged, TxRecord):
                    found.append(judged)
                else:
                    misses.append(judged)
        if errors:
            break
    return Outcome(Fetched(found, misses), errors[0].failure if errors else None)


def _ask(rpc: Rpc, batch: list[Wanted]) -> list[Transaction | RpcError | None]:
    try:
        return rpc.transactions([wanted.signature for wanted in batch], "confirmed")
    except RpcError as error:
        if error.reason is Reason.TOO_LARGE and len(batch) > 1:
            return [answer for wanted in batch for answer in _ask(rpc, [wanted])]
        return [error] * len(batch)


def _first_record(
    rpc: Rpc, wanted: Wanted, answer: Transaction | RpcError | None
) -> Transaction | RpcError | None:
    """If the chain recorded a signature again, as failed, only the block gives the one that ran."""
    if not (isinstance(answer, Transaction) and answer.slot > wanted.slot and answer.err):
        return answer
    block = rpc.block_transactions(wanted.slot)
    return next((each for each in block if each.signature == wanted.signature), answer)


def _judge(
    wanted: Wanted, answer: Transaction | RpcError | None, first_kept: int
) -> TxRecord | Miss:
    """Raises if the answer says more about the node than about the transaction."""
    key = (wanted.signature, wanted.slot)
    if answer is None:
        if wanted.slot < first_kept:
            return Miss(*key, "unavailable", f"pruned; first available block: {first_kept}")
        return Miss(*key, "owed", NULL_ANSWER)
    if isinstance(answer, Transaction):
        if answer.slot != wanted.slot:
            return Miss(*key, "contradicted", f"the node has it in slot {answer.slot}")
        return records.of_transaction(answer)
    if answer.reason is Reason.INVALID_KEY:
        return Miss(*key, "invalid", answer.detail)
    if answer.reason in (Reason.UNSUPPORTED_VERSION, Reason.TOO_LARGE):
        return Miss(*key, "unavailable", f"{answer.reason}: {answer.detail}")
    raise answer


def _from_block(rpc: Rpc, wanted: list[Wanted]) -> Outcome:
    """What the block does not give is counted as a miss, and then asked for by signature."""
    failure = None
    try:
        block = {each.signature: each for each in rpc.block_transactions(wanted[0].slot)}
    except RpcError as error:
        if error.reason is Reason.RATE_LIMITED:
            raise
        block, failure = {}, error.failure
    found = [records.of_transaction(block[w.signature]) for w in wanted if w.signature in block]
    misses = [
        Miss(w.signature, w.slot, "owed", "getBlock did not give it")
        for w in wanted
        if w.signature not in block
    ]
    return Outcome(Fetched(found, misses), failure)


JOBS: Jobs = {Hydrate: hydrate, Enrich: enrich}
