"""Real transactions through real IDLs."""

from collections import Counter, defaultdict
from functools import cache

import pytest

from reeflog.decoding import load_idl
from reeflog.decoding.idl import read_idl
from tests.support import recorded
from tests.support.content import recorded_rows

ADDRESS_IF_NONE = {
    "meteora_dlmm.legacy": "LBUZKhRxPF3XUpBCjp4YzTKgLccjZhTSDM9YuVaPwxo",
    "raydium_amm_v4.legacy": recorded.RAYDIUM,
}

# Items that decode exactly, and items whose discriminator the IDL lacks.
COUNTS = {
    "jupiter_v6": (323, 8),
    "meteora_damm_v2": (17, 67),
    "meteora_dlmm": (152, 4),
    "meteora_dlmm.legacy": (151, 5),
    "pump_fees": (52, 0),
    "pump_fun": (33, 0),
    "pump_fun.legacy": (15, 22),
    "pump_swap": (45, 0),
    "raydium_amm_v4.legacy": (0, 224),  # Not an Anchor program.
    "raydium_clmm": (101, 0),
    "raydium_cpmm": (24, 0),
    "raydium_launchlab": (3, 0),
    "whirlpool.legacy": (143, 0),
}

# Every other item. Each was written by an older or a newer program than its IDL describes.
MISFITS = {
    "jupiter_v6": {
        ("route", "undecodable", "route_plan.swap: variant 108 of an enum that has 97"): 1,
        ("route", "undecodable", "route_plan.swap: variant 177 of an enum that has 97"): 1,
    },
    "pump_fun": {
        ("TradeEvent", "missing_fields", "the bytes end before ix_name"): 28,
        ("buy", "missing_fields", "the bytes end before track_volume"): 10,
        ("sell", "missing_accounts", "the accounts end before fee_config"): 3,
    },
    "pump_fun.legacy": {
        ("TradeEvent", "extra_bytes", "bytes after the last field: 145"): 28,
        ("TradeEvent", "extra_bytes", "bytes after the last field: 245"): 4,
        ("TradeEvent", "extra_bytes", "bytes after the last field: 246"): 2,
        ("buy", "extra_bytes", "bytes after the last field: 1"): 3,
    },
    "pump_swap": {
        ("BuyEvent", "missing_fields", "the bytes end before min_base_amount_out"): 16,
        ("BuyEvent", "missing_fields", "the bytes end before virtual_quote_reserves"): 34,
        ("SellEvent", "missing_fields", "the bytes end before cashback_fee_basis_points"): 20,
        ("SellEvent", "missing_fields", "the bytes end before virtual_quote_reserves"): 46,
        ("buy", "missing_fields", "the bytes end before track_volume"): 5,
        ("buy_exact_quote_in", "missing_fields", "the bytes end before track_volume"): 6,
        ("buy", "missing_accounts", "the accounts end before fee_config"): 7,
        ("sell", "missing_accounts", "the accounts end before fee_config"): 10,
        ("sell", "missing_accounts", "the accounts end before fee_program"): 2,
    },
    "raydium_clmm": {("SwapEvent", "extra_bytes", "bytes after the last field: 16"): 1},
}


@cache
def decoded(name):
    """Each recorded transaction that names the IDL's program: its envelope and its `decoded`."""
    source = recorded.path(f"idl/{name}.json"), ADDRESS_IF_NONE.get(name)
    program, decode = read_idl(*source)[0].program, load_idl(*source)
    return [
        (row["accounts"], decode(row))
        for row in recorded_rows()
        if any(account["address"] == program for account in row["accounts"]["accounts"])
    ]


def test_no_idl_is_left_out():
    assert {path.stem for path in recorded.path("idl").iterdir()} == set(COUNTS)


@pytest.mark.parametrize("name", COUNTS)
def test_every_item_decodes_or_is_listed_with_its_reason(name):
    items = [item for _, each in decoded(name) for item in each["events"] + each["instructions"]]
    states = Counter(item["state"] for item in items)
    misfits = Counter(
        (item["name"], item["state"], item["reason"])
        for item in items
        if item["state"] not in ("decoded", "unknown")
    )
    assert (states["decoded"], states["unknown"]) == COUNTS[name]
    assert misfits == MISFITS.get(name, {})


def swaps(name, source):
    """Each successful transaction's token changes, with the events that have fields."""
    for envelope, each in decoded(name):
        events = [e for e in each["events"] if e["happened"] and e["source"] == source]
        yield envelope["token_changes"], [event for event in events if event["fields"]]


# From an event to its pool, and what the pool's two vaults gained.
def clmm(swap):
    sign = 1 if swap["zero_for_one"] else -1
    return swap["pool_state"], sign * int(swap["amount_0"]), -sign * int(swap["amount_1"])


def whirlpool(swap):
    gains = int(swap["inputAmount"]) - int(swap["inputTransferFee"]), -int(swap["outputAmount"])
    return swap["whirlpool"], *(gains if swap["aToB"] else gains[::-1])


def dlmm(swap):
    gains = int(swap["amount_in"]) - int(swap["host_fee"]), -int(swap["amount_out"])
    return swap["lb_pair"], *(gains if swap["swap_for_y"] else gains[::-1])


def pump_buy(swap):
    return swap["pool"], -int(swap["base_amount_out"]), int(swap["quote_amount_in_with_lp_fee"])


def pump_sell(swap):
    return swap["pool"], int(swap["base_amount_in"]), -int(swap["quote_amount_out_without_lp_fee"])


@pytest.mark.parametrize(
    ("name", "source", "readers", "count"),
    [
        ("raydium_clmm", "log", {"SwapEvent": clmm}, 22),
        ("whirlpool.legacy", "log", {"Traded": whirlpool}, 16),
        ("meteora_dlmm", "self_cpi", {"Swap": dlmm}, 17),
        ("pump_swap", "self_cpi", {"BuyEvent": pump_buy, "SellEvent": pump_sell}, 53),
    ],
)
def test_swap_amounts_are_what_the_pools_gained_and_lost(name, source, readers, count):
    checked = 0
    for changes, events in swaps(name, source):
        pools = defaultdict(list)
        for event in events:
            if read := readers.get(event["name"]):
                pool, *gains = read(event["fields"])
                pools[pool].append(gains)
                checked += 1
        for pool, gains in pools.items():
            moved = [int(change["delta"]) for change in changes if change["owner"] == pool]
            assert sorted(moved) == sorted(filter(None, map(sum, zip(*gains, strict=True))))
    assert checked == count


def test_swap_amounts_are_what_the_named_vaults_gained_and_lost():
    checked = 0
    for envelope, each in decoded("raydium_cpmm"):
        if envelope["err"] is None:
            moved = {change["address"]: change["delta"] for change in envelope["token_changes"]}
            for call, event in zip(each["instructions"], each["events"], strict=True):
                vaults, swap = call["accounts"], event["fields"]
                assert moved[vaults["input_vault"]] == swap["input_amount"]
                assert moved[vaults["output_vault"]] == f"-{swap['output_amount']}"
                assert int(call["args"]["minimum_amount_out"]) <= int(swap["output_amount"])
                checked += 1
    assert checked == 3


def test_an_event_sent_both_ways_reads_the_same():
    pairs = zip(swaps("pump_swap", "log"), swaps("pump_swap", "self_cpi"), strict=True)
    fields = [[[event["fields"] for event in events] for _, events in pair] for pair in pairs]
    assert any(logged for logged, _ in fields)
    assert all(logged == called for logged, called in fields)
