"""The questions that are put to both Agave and the simulated node.

`$name` stands for a value of the scene, which each node builds from its own chain. The address has
these transactions, oldest first and a block each: first, legacy, v0, lookup, v1, failed and
unexecuted. `foreign` does not name it, and lies between v0 and lookup. `$v0_slot` is v0's slot.
"""

UNKNOWN_SIGNATURE = "5" * 87
UNKNOWN_ADDRESS = "5" * 43
FUTURE = 900_000_000
TOKEN = "TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA"

WHOLE = {"encoding": "json", "maxSupportedTransactionVersion": 1}
HEADER = {"transactionDetails": "none", "rewards": False}
HISTORY = {"searchTransactionHistory": True}
BASE64 = {"encoding": "base64"}
CONFIRMED = {"commitment": "confirmed"}
PROCESSED = {"commitment": "processed"}
AHEAD = {"minContextSlot": FUTURE}

# For each state of the node: the method, what is special, and the parameters.
FRESH = {
    "getGenesisHash": {"plain": [], "with a parameter": [1]},
    "getHealth": {"plain": []},
    "getVersion": {"plain": []},
    "getFirstAvailableBlock": {"plain": []},
    "minimumLedgerSlot": {"plain": []},
    "getNothing": {"plain": []},
    "getSlot": {
        "plain": [],
        "null options": [None],
        "processed": [PROCESSED],
        "unknown commitment": [{"commitment": "sure"}],
        "unknown option": [{"since": 1}],
        "ahead": [AHEAD],
        "too many parameters": [{}, 1],
    },
    "getSignaturesForAddress": {
        "plain": ["$address"],
        "confirmed": ["$address", {"limit": 1, **CONFIRMED}],
        "processed": ["$address", PROCESSED],
        "ahead": ["$address", AHEAD],
        "limit 0": ["$address", {"limit": 0}],
        "limit 1001": ["$address", {"limit": 1001}],
        "limit -1": ["$address", {"limit": -1}],
        "before": ["$address", {"before": "$v0", "limit": 1}],
        "before the first": ["$address", {"before": "$first"}],
        "before a foreign one": ["$address", {"before": "$foreign", "limit": 1}],
        "before an unknown one": ["$address", {"before": UNKNOWN_SIGNATURE}],
        "before a short one": ["$address", {"before": "abc"}],
        "until": ["$address", {"until": "$failed"}],
        "until an unknown one": ["$address", {"until": UNKNOWN_SIGNATURE, "limit": 1}],
        "between": ["$address", {"before": "$lookup", "until": "$legacy"}],
        "inverted": ["$address", {"before": "$legacy", "until": "$v1"}],
        "unknown address": [UNKNOWN_ADDRESS],
        "short address": ["abc"],
        "address not in base58": ["0" * 43],
        "no address": [],
    },
    "getSignatureStatuses": {
        "plain": [["$legacy", UNKNOWN_SIGNATURE, "$failed", "$unexecuted"], HISTORY],
        "none": [[], HISTORY],
        "empty options": [[UNKNOWN_SIGNATURE], {}],
        "ahead": [["$legacy"], HISTORY | AHEAD],
        "257": [[UNKNOWN_SIGNATURE] * 257],
        "short signature": [["abc"]],
        "signature not in base58": [["0" * 87]],
    },
    "getTransaction": {
        **{name: [f"${name}", WHOLE] for name in ("legacy", "v0", "lookup", "v1")},
        **{name: [f"${name}", WHOLE] for name in ("failed", "unexecuted")},
        "legacy with no version": ["$legacy"],
        "v0 with no version": ["$v0"],
        "v1 with version 0": ["$v1", {"maxSupportedTransactionVersion": 0}],
        "version 256": ["$v1", {"maxSupportedTransactionVersion": 256}],
        "unknown": [UNKNOWN_SIGNATURE, WHOLE],
        "null signature": ["1" * 64, WHOLE],
        "short signature": ["abc", WHOLE],
        "processed": ["$legacy", PROCESSED],
        "ahead": ["$legacy", AHEAD],
    },
    "getBlock": {
        "header": ["$v0_slot", HEADER],
        "header, confirmed": ["$v0_slot", HEADER | CONFIRMED],
        "header with rewards": ["$v0_slot", {"transactionDetails": "none"}],
        "header of slot 0": [0, HEADER],
        "header of the tip": ["$tip", HEADER],
        "signatures": ["$v0_slot", HEADER | {"transactionDetails": "signatures"}],
        "signatures of slot 0": [0, HEADER | {"transactionDetails": "signatures"}],
        "full": ["$v0_slot", WHOLE | {"rewards": False}],
        "v1 with version 0": ["$v1_slot", {"maxSupportedTransactionVersion": 0}],
        "future": [FUTURE, HEADER],
        "future, confirmed": [FUTURE, HEADER | CONFIRMED],
        "processed": ["$v0_slot", HEADER | PROCESSED],
        "ahead": ["$v0_slot", HEADER | AHEAD],
        "negative": [-1, HEADER],
        "slot as text": ["1", HEADER],
    },
    "getBlocks": {
        "one": ["$v0_slot", "$v0_slot"],
        "slot 0": [0, 0],
        "no end": ["$v0_slot"],
        "options for an end": ["$v0_slot", CONFIRMED],
        "inverted": ["$v1_slot", "$v0_slot"],
        "future": [FUTURE, FUTURE + 1],
        "far past the tip": ["$v0_slot", FUTURE],
        "processed": [0, 1, PROCESSED],
        "ahead": [0, 1, AHEAD],
        "negative": [-1, 1],
    },
    "getBlockTime": {"plain": ["$v0_slot"], "slot 0": [0], "future": [FUTURE]},
    "getMultipleAccounts": {
        "plain": [["$account", "$closed"], BASE64],
        "slice": [["$account"], BASE64 | {"dataSlice": {"offset": 0, "length": 0}}],
        "slice past the end": [["$account"], BASE64 | {"dataSlice": {"offset": 999, "length": 9}}],
        "none": [[], BASE64],
        "101": [["$account"] * 101, BASE64],
        "short address": [["abc"], BASE64],
        "ahead": [["$account"], BASE64 | AHEAD],
    },
    "getTokenAccountsByOwner": {
        "by program": ["$owner", {"programId": TOKEN}, BASE64],
        "by mint": ["$owner", {"mint": "$mint"}, BASE64],
        "slice": ["$owner", {"mint": "$mint"}, BASE64 | {"dataSlice": {"offset": 0, "length": 0}}],
        "unknown owner": [UNKNOWN_ADDRESS, {"programId": TOKEN}, BASE64],
        "unknown mint": ["$owner", {"mint": UNKNOWN_ADDRESS}, BASE64],
        "unknown program": ["$owner", {"programId": UNKNOWN_ADDRESS}, BASE64],
        "short owner": ["abc", {"programId": TOKEN}, BASE64],
        "no filter": ["$owner"],
        "ahead": ["$owner", {"programId": TOKEN}, BASE64 | AHEAD],
    },
}

# Killed, and started again on its ledger.
RESTARTED = {
    "getGenesisHash": {"plain": []},
    "getFirstAvailableBlock": {"plain": []},
    "getSignaturesForAddress": {"plain": ["$address", {"before": "$v0"}]},
    "getSignatureStatuses": {"plain": [["$legacy"], HISTORY]},
    "getBlock": {
        "header": ["$v0_slot", HEADER],
        "header of the tip": ["$tip", HEADER],
    },
    "getBlocks": {"no end": ["$v0_slot"]},
}

# Pruned below v0's slot. `$first_available` is the block after that.
PRUNED = {
    "getFirstAvailableBlock": {"plain": []},
    "minimumLedgerSlot": {"plain": []},
    "getSignaturesForAddress": {
        "to the end": ["$address", {"before": "$v1"}],
        "before a pruned one": ["$address", {"before": "$legacy"}],
        "until a pruned one": ["$address", {"until": "$legacy", "limit": 1}],
    },
    "getTransaction": {"pruned": ["$legacy", WHOLE], "just below": ["$v0", WHOLE]},
    "getBlock": {
        "pruned": ["$legacy_slot", HEADER],
        "slot 0": [0, HEADER],
        "first available": ["$first_available", HEADER],
        "just below": ["$v0_slot", HEADER],
    },
    "getBlocks": {"pruned": [0, "$legacy_slot"], "across the edge": [0, "$v1_slot"]},
    "getBlockTime": {"pruned": ["$legacy_slot"], "slot 0": [0]},
}

# Begun at a later slot. `$unstored` is in the chain, but the node took it from a snapshot.
WARPED = {
    "getFirstAvailableBlock": {"plain": []},
    "getBlock": {name: [f"${name}", HEADER] for name in ("skipped", "unstored")},
    "getBlocks": {name: [f"${name}", f"${name}"] for name in ("skipped", "unstored")},
    "getBlockTime": {"skipped": ["$skipped"]},
}

STATES = {"fresh": FRESH, "restarted": RESTARTED, "pruned": PRUNED, "warped": WARPED}

_HEALTH = '{"jsonrpc":"2.0","id":1,"method":"getHealth"}'
BODIES = {
    "not JSON": "{",
    "not a call": "{}",
    "no version": '{"id":1,"method":"getHealth"}',
    "no id": '{"jsonrpc":"2.0","method":"getHealth"}',
    "empty batch": "[]",
    "batch": f'[{_HEALTH},{{"jsonrpc":"2.0","id":"b","method":"getNothing"}}]',
    "batch with a bad call": f"[{_HEALTH},1]",
    "51,200 bytes": _HEALTH.ljust(51_200),
    "51,201 bytes": _HEALTH.ljust(51_201),
}

# In this order, on one WebSocket. `$subscription` is the first one's result.
_MENTIONS = [{"mentions": ["$address"]}, CONFIRMED]
SOCKET = {
    "subscribe": ("logsSubscribe", _MENTIONS),
    "subscribe again": ("logsSubscribe", _MENTIONS),
    "two addresses": ("logsSubscribe", [{"mentions": ["$address", "$account"]}]),
    "no address": ("logsSubscribe", [{"mentions": []}]),
    "short address": ("logsSubscribe", [{"mentions": ["abc"]}]),
    "unsubscribe": ("logsUnsubscribe", ["$subscription"]),
    "unsubscribe again": ("logsUnsubscribe", ["$subscription"]),
    "unknown method": ("getSlot", []),
}
