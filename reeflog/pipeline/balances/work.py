"""Asking a node what an account holds, and what its listing has."""

import struct

import based58

from reeflog.messages.audit import PAGE_ROWS_MAX
from reeflog.messages.balances import (
    AccountListed,
    AccountsRead,
    AccountState,
    ListAccount,
    ReadAccounts,
)
from reeflog.messages.wire import Outcome
from reeflog.runtime.jobs import Jobs
from reeflog.solana import replies
from reeflog.solana.failures import Reason
from reeflog.solana.rpc import Rpc
from reeflog.solana.transfers.instructions import TOKEN, TOKEN_2022

PAGES_MAX = 5

_TOKEN_ACCOUNT = struct.Struct("<32s32sQ")  # It begins with its mint, its owner and its amount.
_METHOD = "getMultipleAccounts"


class _Account(replies.Account, frozen=True, kw_only=True):
    lamports: int


def list_account(task: ListAccount, rpc: Rpc) -> Outcome:
    slots: dict[str, int] = {}
    before = task.before
    for _ in range(PAGES_MAX):
        page = rpc.signatures(task.account, before, PAGE_ROWS_MAX, task.last_slot)
        within = (row for row in page if task.first_slot <= row.slot <= task.last_slot)
        slots |= {row.signature: row.slot for row in within}
        if len(page) < PAGE_ROWS_MAX or page[-1].slot < task.first_slot:
            return Outcome(AccountListed(slots, is_whole=True))
        before = page[-1].signature
    return Outcome(AccountListed(slots, is_whole=False))


def read_accounts(task: ReadAccounts, rpc: Rpc) -> Outcome:
    config = {
        "commitment": "finalized",
        "minContextSlot": task.tip,
        "encoding": "base64",
        "dataSlice": {"offset": 0, "length": _TOKEN_ACCOUNT.size},
    }
    slot, accounts = rpc.call_for_each(_METHOD, task.accounts, config, _Account | None)
    if slot < task.tip:
        detail = f"it answered at slot {slot}, below {task.tip}"
        raise rpc.error(_METHOD, Reason.NODE_BEHIND, detail)
    return Outcome(AccountsRead(slot, dict(zip(task.accounts, map(_state, accounts), strict=True))))


def _state(account: _Account | None) -> AccountState:
    if account is None:
        return AccountState()
    data = account.data[0]
    if account.owner not in (TOKEN, TOKEN_2022) or len(data) < _TOKEN_ACCOUNT.size:
        return AccountState(account.lamports, account.executable)
    mint, owner, amount = _TOKEN_ACCOUNT.unpack_from(data)
    return AccountState(account.lamports, False, _address(mint), _address(owner), amount)


def _address(key: bytes) -> str:
    return based58.b58encode(key).decode()


JOBS: Jobs = {ListAccount: list_account, ReadAccounts: read_accounts}
