"""The answer to each RPC method, as a node with a given view of the chain would give it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from reeflog.simnet import keys
from reeflog.simnet.accounts import Account
from reeflog.simnet.chain import slot_of
from reeflog.simnet.faults import Faults
from reeflog.simnet.jsonrpc import Call, CallError, Config, param, require_key
from reeflog.simnet.tx import Json, Tx, block_time, status
from reeflog.simnet.view import View

PAGE_ROWS_MAX = 1000
STATUSES_MAX = 256
ACCOUNTS_MAX = 100
BLOCKS_SPAN_MAX = 500_000
STATUS_CACHE_SLOTS = 300

_place = attrgetter("place")


def _encoded(view: View, tx: Tx, config: Config, **fields: Any) -> msgspec.Raw:
    asked = config.max_supported_transaction_version
    served = view.faults.max_version
    if isinstance(version := tx.version, int) and (
        asked is None or version > asked or (served is not None and version > served)
    ):
        raise CallError(
            -32015,
            f"Transaction version ({version}) is not supported by the requesting client. "
            "Please try the request again with the following configuration parameter: "
            f'"maxSupportedTransactionVersion": {version}',
        )
    encoded = tx.encode(versioned=asked is not None, **fields)
    if config.rewards is False:
        encoded = encoded.replace(b'"rewards":[]', b'"rewards":null', 1)
    return msgspec.Raw(encoded)


def _require_encoding(config: Config, served: str) -> None:
    if config.encoding not in (None, served):
        raise CallError(-32602, f"Invalid params: the simulated node encodes only as {served}")


def _keys(call: Call, most: int) -> list[str]:
    given = param(call, 0, list[str])
    if len(given) > most:
        raise CallError(-32602, f"Too many inputs provided; max {most}")
    return given


def _slot(call: Call, position: int, default: int | None = None) -> int:
    slot = param(call, position, int, default)
    if slot < 0:
        raise CallError(-32602, "Invalid params: a slot cannot be negative")
    return slot


def get_slot(view: View, call: Call) -> int:
    config = param(call, 0, Config, {})
    return view.reached(view.tip(config), config)


def get_signatures_for_address(view: View, call: Call) -> list[Json]:
    address = require_key(param(call, 0, str), keys.ADDRESS_BYTES)
    config = param(call, 1, Config, {})
    limit = PAGE_ROWS_MAX if config.limit is None else config.limit
    if not 1 <= limit <= PAGE_ROWS_MAX:
        raise CallError(-32602, f"Invalid limit; max {PAGE_ROWS_MAX}")
    tip = min(view.reached(view.history_tip(config), config), view.indexed)
    oldest = _oldest_local(view) if keys.is_reserved(address) else view.faults.first_available_slot

    txs = view.chain.mentioning(address)
    start = bisect_left(txs, oldest, key=slot_of)
    stop = bisect_right(txs, tip, key=slot_of)
    if config.before is not None:
        anchor = _anchor(view, address, config.before, tip)
        stop = bisect_left(txs, anchor.place, key=_place) if anchor else 0
    if config.until is not None and (anchor := _anchor(view, address, config.until, tip)):
        start = max(start, bisect_right(txs, anchor.place, key=_place))
    return [
        {
            "signature": tx.signature,
            "err": tx.err,
            "memo": tx.content.memo,
            "confirmationStatus": view.level(tx),
            **view.whereabouts(tx),
        }
        for tx in _page(txs, range(start, stop), limit, view.faults)
    ]


def _oldest_local(view: View) -> int:
    return max(view.faults.local_from_slot, view.faults.first_available_slot)


def _anchor(view: View, address: str, signature: str, tip: int) -> Tx | None:
    tx = view.find(signature, tip)
    if view.faults.old_faithful:
        return tx if tx and address in tx.keys else None
    if tx is None and not view.faults.old_dialect:
        raise CallError(-32020, f"Transaction {signature} not found")
    return tx


def _page(txs: list[Tx], window: range, limit: int, faults: Faults) -> list[Tx]:
    page: list[Tx] = []
    lost_a_row = False
    for position in reversed(window):
        if len(page) == limit:
            break
        tx = txs[position]
        if tx.signature in faults.unlisted or (faults.lost_slots and faults.is_lost(slot_of(tx))):
            continue
        if faults.holes and faults.in_hole(slot_of(tx)):
            lost_a_row = True
        else:
            page.append(tx)
    if lost_a_row and faults.holes_times:
        faults.holes_times -= 1
    return page


def get_signature_statuses(view: View, call: Call) -> Json:
    signatures = _keys(call, STATUSES_MAX)
    config = param(call, 1, Config, {})
    oldest = 0 if config.search_transaction_history else view.finalized - STATUS_CACHE_SLOTS
    tip = view.confirmed
    if not view.faults.old_dialect:
        tip = view.reached(view.finalized if config.commitment == "finalized" else tip, config)

    def status_of(signature: str) -> Json | None:
        tx = view.find(signature, tip)
        if tx is None or slot_of(tx) < oldest or view.faults.archive_down:
            return None
        level = view.level(tx)
        return {
            "slot": tx.slot,
            "confirmations": None if level == "finalized" else view.confirmed - slot_of(tx),
            "err": tx.err,
            "status": status(tx.err),
            "confirmationStatus": level,
        }

    return view.in_context(tip, [status_of(each) for each in signatures])


def get_transaction(view: View, call: Call) -> msgspec.Raw | None:
    config = param(call, 1, Config, {})
    _require_encoding(config, "json")
    tip = view.history_tip(config)
    if not view.faults.old_dialect:
        view.reached(tip, config)
    tip = min(tip, view.indexed, view.confirmed - view.faults.null_for_slots)
    tx = view.find(param(call, 0, str), tip)
    if tx and not view.faults.archive_down:
        return _encoded(view, tx, config, **view.whereabouts(tx))
    if view.faults.old_faithful:
        raise CallError(-32009, "Transaction not found")
    return None


def get_block(view: View, call: Call) -> Json | None:
    chain, faults = view.chain, view.faults
    slot = _slot(call, 0)
    config = param(call, 1, Config, {})
    _require_encoding(config, "json")
    tip = view.history_tip(config)
    if slot in faults.hidden_blocks:
        if (code := faults.hidden_blocks[slot]) is None:
            return None
        raise CallError(code)
    if view.indexed < slot <= tip:
        raise CallError(-32014, f"Block status not yet available for slot {slot}")
    _require_block(view, slot, tip)

    parent = chain.parent(slot)
    block: Json = {
        "blockhash": chain.blockhash(slot),
        "previousBlockhash": chain.blockhash(parent),
        "parentSlot": parent,
        "blockTime": block_time(slot),
        "blockHeight": chain.block_height(slot),
    }
    if config.rewards is not False:
        block["rewards"] = []
    if config.transaction_details == "signatures":
        block["signatures"] = [tx.signature for tx in chain.block(slot)]
    elif config.transaction_details != "none":
        block["transactions"] = [_encoded(view, tx, config) for tx in chain.block(slot)]
    return block


def get_block_time(view: View, call: Call) -> int:
    slot = _slot(call, 0)
    if slot:  # The genesis has slot 0's time, however much is pruned.
        _require_block(view, slot, view.confirmed)
    return block_time(slot)


def _require_block(view: View, slot: int, tip: int) -> None:
    if slot < (first := view.faults.first_available_slot):
        cause = f"does not exist on node. First available block: {first}"
        raise CallError(-32001, f"Block {slot} cleaned up, {cause}")
    if slot <= tip and view.has_block(slot):
        return
    if slot > view.finalized:
        raise CallError(-32004, f"Block not available for slot {slot}")
    if slot < view.faults.local_from_slot:
        raise CallError(-32009, f"Slot {slot} was skipped, or missing in long-term storage")
    cause = "or missing due to ledger jump to recent snapshot"
    raise CallError(-32007, f"Slot {slot} was skipped, {cause}")


def get_blocks(view: View, call: Call) -> list[int] | None:
    first = _slot(call, 0)
    # The last slot may be left out, and the options then take its place.
    open_ended = any(isinstance(each, dict) for each in (call.params or [])[1:2])
    config = param(call, 1 if open_ended else 2, Config, {})
    tip = view.reached(view.history_tip(config), config)
    last = first + BLOCKS_SPAN_MAX
    last = min(tip, last if open_ended else _slot(call, 1, last))
    if last - first > BLOCKS_SPAN_MAX:
        raise CallError(-32602, f"Slot range too large; max {BLOCKS_SPAN_MAX}")
    slots = range(max(first, view.faults.first_available_slot), last + 1)
    blocks = list(filter(view.has_block, slots))
    return None if view.faults.old_faithful and not blocks else blocks


def get_multiple_accounts(view: View, call: Call) -> Json:
    addresses = _keys(call, ACCOUNTS_MAX)
    config = param(call, 1, Config, {})
    _require_encoding(config, "base64")
    tip = view.reached(view.tip(config), config)

    def describe(address: str) -> Json | None:
        account = view.chain.accounts.get(require_key(address, keys.ADDRESS_BYTES), tip)
        return _described(account, config) if account else None

    return view.in_context(tip, [describe(each) for each in addresses])


def get_token_accounts_by_owner(view: View, call: Call) -> Json:
    owner = require_key(param(call, 0, str), keys.ADDRESS_BYTES)
    wanted = param(call, 1, dict[str, str])
    config = param(call, 2, Config, {})
    _require_encoding(config, "base64")
    tip = view.reached(view.tip(config), config)
    accounts = view.chain.accounts
    match list(wanted.items()):
        case [("programId", key)]:
            if key not in keys.TOKEN_PROGRAMS:
                raise CallError(-32602, "Invalid param: unrecognized Token program id")
        case [("mint", key)]:
            if not accounts.get(require_key(key, keys.ADDRESS_BYTES), tip):
                raise CallError(-32602, "Invalid param: could not find mint")
        case _:
            raise CallError(-32602, "Invalid params: filter by either `mint` or `programId`")
    rows = [
        {"pubkey": address, "account": _described(account, config)}
        for address, account in accounts.owned_by(owner, tip).items()
        if account.holding and key in (account.owner, account.holding.mint.address)
    ]
    return view.in_context(tip, rows)


def _described(account: Account, config: Config) -> Json:
    cut = config.data_slice
    data = account.data[cut.offset : cut.offset + cut.length] if cut else account.data
    return {
        "lamports": account.lamports,
        "owner": account.owner,
        "executable": account.executable,
        "rentEpoch": 2**64 - 1,
        "space": len(account.data),
        "data": [data, "base64"],
    }


def get_version(view: View, call: Call) -> Json:
    return {"solana-core": view.version, "feature-set": 0}


def minimum_ledger_slot(view: View, call: Call) -> int:
    # A pruned ledger begins one block early. That block is not served, for want of its parent.
    first = min(view.faults.first_available_slot, view.chain.slot + 1)
    return max(view.faults.local_from_slot, view.chain.parent(first))


class Method(NamedTuple):
    answer: Callable[[View, Call], Any]
    params_min: int = 0
    params_max: int = 0


METHODS = {
    "getBlock": Method(get_block, 1, 2),
    "getBlockTime": Method(get_block_time, 1, 1),
    "getBlocks": Method(get_blocks, 1, 3),
    "getFirstAvailableBlock": Method(lambda view, _: view.faults.first_available_slot),
    "getGenesisHash": Method(lambda view, _: view.chain.genesis_hash),
    "getHealth": Method(lambda *_: "ok"),
    "getMultipleAccounts": Method(get_multiple_accounts, 1, 2),
    "getSignatureStatuses": Method(get_signature_statuses, 1, 2),
    "getSignaturesForAddress": Method(get_signatures_for_address, 1, 2),
    "getSlot": Method(get_slot, 0, 1),
    "getTokenAccountsByOwner": Method(get_token_accounts_by_owner, 2, 3),
    "getTransaction": Method(get_transaction, 1, 2),
    "getVersion": Method(get_version),
    "minimumLedgerSlot": Method(minimum_ledger_slot),
}
