"""Asking a node which token accounts an address owns."""

import based58
import msgspec

from reeflog.base.keys import is_address
from reeflog.messages.wallets import Inspect, LookedUp, LookUp, TokenAccount
from reeflog.messages.wire import Outcome
from reeflog.pipeline.hydrate.work import hydrate
from reeflog.runtime.jobs import Jobs
from reeflog.solana.failures import Reason, RpcError
from reeflog.solana.replies import InContext
from reeflog.solana.rpc import Rpc

TOKEN_PROGRAMS = (
    "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA",
    "TokenzQdBNbLqP5VEhdkAS6EPFLC1PHnBqCXEpPxuEb",
)
MINT_BYTES = 32  # A token account begins with its mint.

_METHOD = "getTokenAccountsByOwner"


class _Account(msgspec.Struct):
    data: tuple[bytes, str]


class _Keyed(msgspec.Struct):
    pubkey: str
    account: _Account


def look_up(task: LookUp, rpc: Rpc) -> Outcome:
    try:
        answers = [_ask(rpc, task, program) for program in TOKEN_PROGRAMS]
    except RpcError as error:
        # A provider that lacks the method is not failing, as long as no proof needs it.
        if task.is_for_proof or error.reason is Reason.RATE_LIMITED:
            raise
        return Outcome()
    accounts = [
        TokenAccount(each.pubkey, based58.b58encode(each.account.data[0][:MINT_BYTES]).decode())
        for answer in answers
        for each in answer.value
    ]
    return Outcome(LookedUp(task.owner, max(each.context.slot for each in answers), accounts))


def _ask(rpc: Rpc, task: LookUp, program: str) -> InContext[list[_Keyed]]:
    config = {
        "commitment": "finalized",
        "minContextSlot": task.tip,
        "encoding": "base64",
        "dataSlice": {"offset": 0, "length": MINT_BYTES},
    }
    answer: InContext[list[_Keyed]] = rpc.call(
        _METHOD, [task.owner, {"programId": program}, config], InContext[list[_Keyed]]
    )
    if answer.context.slot < task.tip:
        detail = f"it answered at slot {answer.context.slot}, below {task.tip}"
        raise rpc.error(_METHOD, Reason.NODE_BEHIND, detail)
    if not all(is_address(k.pubkey) and len(k.account.data[0]) >= MINT_BYTES for k in answer.value):
        raise rpc.error(_METHOD, Reason.BAD_REPLY, "an item is not a token account")
    return answer


JOBS: Jobs = {LookUp: look_up, Inspect: hydrate}
