"""Fetching the owners and the bytes of an event's accounts, as they are now."""

from typing import Any

from reeflog.base.packing import pack
from reeflog.messages.hydrate import Enrich, Enriched
from reeflog.messages.wire import Outcome
from reeflog.solana.failures import RpcError
from reeflog.solana.replies import Account
from reeflog.solana.rpc import Rpc

DATA_CAP_BYTES = 16_384


def enrich(task: Enrich, rpc: Rpc) -> Outcome:
    # One byte past the cap shows a cut even if the node does not state the size.
    data_bytes = 0 if task.what == "owners" else DATA_CAP_BYTES + 1
    describe = _owners if task.what == "owners" else _account_data
    addresses = task.addresses()
    accounts: dict[str, Account | None] = {}
    read_at: dict[str, int] = {}
    failure = None
    for start in range(0, len(addresses), task.per_call):
        batch = addresses[start : start + task.per_call]
        try:
            slot, found = rpc.accounts(batch, data_bytes)
        except RpcError as error:
            failure = error.failure
            break
        accounts.update(zip(batch, found, strict=True))
        read_at.update(dict.fromkeys(batch, slot))

    packed = {}
    for event in task.events:
        if all(address in accounts for address in event.addresses):
            names = sorted(event.addresses)
            described = {
                **describe({name: account for name in names if (account := accounts[name])}),
                "context_slot": min((read_at[name] for name in names), default=None),
                "missing": [name for name in names if accounts[name] is None],
                "source": "getMultipleAccounts",
            }
            packed[event.seq] = pack(dict(sorted(described.items())))
    return Outcome(Enriched(task.what, packed), failure)


def _owners(accounts: dict[str, Account]) -> dict[str, Any]:
    return {"owners": {address: account.owner for address, account in accounts.items()}}


def _account_data(accounts: dict[str, Account]) -> dict[str, Any]:
    return {
        "cap_bytes": DATA_CAP_BYTES,
        "data": {address: _data_entry(account) for address, account in accounts.items()},
        "skipped_executable": [name for name, account in accounts.items() if account.executable],
    }


def _data_entry(account: Account) -> dict[str, Any]:
    data, _ = account.data
    size = len(data) if account.space is None else account.space
    if account.executable:
        return {"bytes": size, "state": "skipped_executable"}
    return {
        "bytes": size,
        "data": data[:DATA_CAP_BYTES],
        "encoding": "base64",
        "state": "held",
        "truncated": size > DATA_CAP_BYTES,
        "truncation_verified": account.space is not None,
    }
