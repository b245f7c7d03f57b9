"""Judges of transfers that read only what a node said: its raw balances, and its own parse."""

from collections import Counter

import msgspec

from reeflog.solana.envelope import build_envelope, decode_envelope
from reeflog.solana.transaction import Transaction
from reeflog.solana.transfers import transfers

NATIVE_MINTS = (
    "So11111111111111111111111111111111111111112",
    "9pan9bMn5HatX4EJdBwg9VgCa7Uz5HL8N1m5D3NdXejP",
)
ADDED_SINCE_1_0 = {
    "accounts": ("lamports",),
    "token_changes": ("decimals", "former_owner"),
    "token_state": ("amount", "decimals", "former_owner"),
}
# For each type of parsed instruction: our kind, and the keys of its source and its destination.
PARSED = {
    "transfer": ("transfer", "source", "destination"),
    "transferChecked": ("transfer", "source", "destination"),
    "transferCheckedWithFee": ("transfer", "source", "destination"),
    "transferWithSeed": ("transfer", "source", "destination"),
    "createAccount": ("transfer", "source", "newAccount"),
    "createAccountWithSeed": ("transfer", "source", "newAccount"),
    "withdrawFromNonce": ("transfer", "nonceAccount", "destination"),
    "mintTo": ("mint", None, "account"),
    "mintToChecked": ("mint", None, "account"),
    "burn": ("burn", "account", None),
    "burnChecked": ("burn", "account", None),
    "closeAccount": ("close", "account", "destination"),
    "setAuthority": ("owner", "account", "account"),
    "withdrawWithheldTokensFromMint": ("transfer", None, "feeRecipient"),
    "withdrawWithheldTokensFromAccounts": ("transfer", None, "feeRecipient"),
    "withdrawExcessLamports": ("transfer", "source", "destination"),
}


def stored(result, old=False):
    """The JSON of a `getTransaction` result's envelope; with `old`, as release 1.0 stored it."""
    envelope = msgspec.to_builtins(build_envelope(msgspec.convert(result, Transaction)))
    if old:
        del envelope["compute_units"]
        for name, keys in ADDED_SINCE_1_0.items():
            for item in envelope[name] or ():
                for key in keys:
                    del item[key]
    return msgspec.json.encode(envelope)


def transfers_of(result, old=False):
    return msgspec.to_builtins(transfers(decode_envelope(stored(result, old))))


def node_changes(result, by="account"):
    """The change of each (account, mint), or (owner, mint). SOL leaves out what is wrapped."""
    meta, keys = result["meta"], result["transaction"]["message"]["accountKeys"]
    if isinstance(keys[0], dict):
        keys = [key["pubkey"] for key in keys]
    elif loaded := meta.get("loadedAddresses"):
        keys = keys + loaded["writable"] + loaded["readonly"]
    changes = Counter()
    for side, sign in ("pre", -1), ("post", 1):
        for key, lamports in zip(keys, meta[f"{side}Balances"], strict=True):
            changes[key, None] += sign * lamports
        for each in meta.get(f"{side}TokenBalances") or ():
            account, amount = keys[each["accountIndex"]], int(each["uiTokenAmount"]["amount"])
            changes[each.get(by, account), each["mint"]] += sign * amount
            if each["mint"] in NATIVE_MINTS:
                changes[account, None] -= sign * amount
    return {key: change for key, change in changes.items() if change}


def sums(items, by="account"):
    source, destination = ("from_account", "to_account") if by == "account" else ("from", "to")
    changes = Counter()
    for item in items:
        amount = int(item["amount"] or 0)
        changes[item[source], item["mint"]] -= amount
        changes[item[destination], item["mint"]] += amount - int(item["withheld"] or 0)
    return {key: change for key, change in changes.items() if change and key[0]}


def assert_add_up(items, result, by="account"):
    assert sums(items, by) == node_changes(result, by)
    for item in items:
        assert int(item["amount"] or 0) >= 0, item


def parsed_instructions(parsed):
    """(outer, inner_index, instruction) of a result in `jsonParsed`, in the order run."""
    groups = parsed["meta"].get("innerInstructions") or ()
    inner = {group["index"]: group["instructions"] for group in groups}
    for outer, instruction in enumerate(parsed["transaction"]["message"]["instructions"]):
        yield outer, None, instruction
        for index, each in enumerate(inner.get(outer, ())):
            yield outer, index, each


def node_reading(parsed):
    """What the node's parse says of each transfer, under our keys. It omits what it cannot say."""
    for outer, inner_index, each in () if parsed["meta"]["err"] else parsed_instructions(parsed):
        if each.get("program") not in ("system", "spl-token", "spl-token-2022"):
            continue
        name, info = each["parsed"]["type"], each["parsed"].get("info", {})
        if name not in PARSED or info.get("authorityType", "accountOwner") != "accountOwner":
            continue
        kind, source, destination = PARSED[name]
        item = {"kind": kind, "outer": outer, "inner_index": inner_index}
        item |= {"from_account": info.get(source), "to_account": info.get(destination)}
        if "lamports" in info:
            item |= {"amount": str(info["lamports"]), "mint": None}
        stated = info | info.get("tokenAmount", {})
        item |= {key: stated[key] for key in ("amount", "decimals", "mint") if key in stated}
        if "feeAmount" in info:
            item["withheld"] = info["feeAmount"]["amount"]
        if kind == "owner":
            item["to"] = info["newAuthority"]
        yield item


def assert_agree(items, parsed):
    """Our transfers are the node's, one for one and in order. Returns how many there are."""
    theirs = list(node_reading(parsed))
    ours = [item for item in items if item["kind"] not in ("fee", "wrap", "unwrap", "other")]
    assert len(ours) == len(theirs), (ours, theirs)
    for item, expected in zip(ours, theirs, strict=True):
        assert {key: item[key] for key in expected} == expected
    return len(theirs)


def node_memos(parsed):
    calls = (each for _, _, each in parsed_instructions(parsed))
    return [each["parsed"] for each in calls if each.get("program") == "spl-memo"]
