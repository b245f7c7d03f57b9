"""The block audit, on blocks of 1,200 recorded transactions of which 1% concern a wallet."""

import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import based58
import msgspec
import requests

from bench.daemon import Daemon, started
from bench.measure import RECORDED_FILES, Absolute, Figure, Ratio, Run, memory_mb, until
from bench.node import SLOT_S, simulated
from reeflog.journal.database import create
from reeflog.journal.writer import Writer
from reeflog.messages.commands import UseAudit, Watch
from reeflog.simnet import Chain, Node, Replay, Server, Ticker, Tx
from reeflog.simnet.replay import load_recorded
from reeflog.solana.rpc import TRANSACTION_VERSION_MAX

BLOCK_TRANSACTIONS = 1200
BLOCK_BYTES = 5_000_000
MATCHING = 12
MAINNET_BLOCKS_PER_S = 5
OWNERS = 50


class FullChain(Chain):
    """Every block begins with the same unwatched transactions, which spares the node's memory."""

    unwatched: tuple[Tx, ...] = ()

    def block(self, slot: int) -> list[Tx]:
        return [*self.unwatched, *super().block(slot)]


class FullNode:
    def __init__(self, run: Run) -> None:
        recorded = [each for name in RECORDED_FILES for each in load_recorded(run.recorded / name)]
        self._owners, watched, unwatched = _divide(recorded)
        self._chain = FullChain(finality_lag=0, empty_blocks=True)
        self._chain.unwatched = _fill_block(unwatched)
        self._node = Node(self._chain)
        self._ticker = Ticker(self._chain, Replay(watched, cycle=True), SLOT_S, MATCHING)
        self._serving = ExitStack()  # Never closed: the process ends with the measure.
        self._server = self._serving.enter_context(Server(self._node))

    def rpc(self) -> str:
        return self._server.rpc_url

    def owners(self) -> list[str]:
        return self._owners

    def calls(self) -> int:
        return self._node.calls.total()

    def play(self, slots: int) -> list[int]:
        """Returns the slots of the new blocks."""
        first = self._chain.slot + 1
        with self._chain.lock:
            for _ in range(slots):
                self._ticker.tick()
        return sorted({tx.slot for tx in self._chain.truth(since_slot=first)})

    def go_live(self) -> None:
        self._serving.enter_context(self._ticker)


class Audited(NamedTuple):
    blocks_per_s: float
    memory_mb: float
    calls_per_slot: float


def measure(run: Run) -> Iterator[Figure]:
    few, many, most = run.size((1000, 100_000, 1_000_000), (100, 1000, 10_000))
    with simulated(run, FullNode) as node:
        bare, block_mb = parse_rate(node.rpc(), node.play(run.size(60, 10)))
        small, middling = audit(run, node, few), audit(run, node, many)
        large = audit(run, node, most, live_slots=run.size(75, 25))
    yield Figure(
        f"Blocks of {block_mb:.1f} MB proven, {many:,} wallets",
        middling.blocks_per_s,
        "blocks/s",
        "fetching and parsing each",
        bare,
        [Ratio(at_least=1), Absolute(at_least=3 * MAINNET_BLOCKS_PER_S)],
    )
    name, beside = f"Blocks proven, {most:,} wallets", f"{few:,} wallets"
    yield Figure(
        name, large.blocks_per_s, "blocks/s", beside, small.blocks_per_s, [Ratio(at_least=0.85)]
    )
    name = f"Node calls a slot at the live edge, {most:,} wallets"
    yield Figure(name, large.calls_per_slot, "calls", targets=[Absolute(at_most=1.5)])
    name = f"Peak memory of the largest process, {most:,} wallets"
    yield Figure(name, large.memory_mb, "MB", targets=[Absolute(at_most=300)])


def audit(run: Run, node: FullNode, wallets: int, live_slots: int = 0) -> Audited:
    """Once the set is loaded, time a backlog from the probe that finds it to its last proof."""
    slots = node.play(2)
    path = run.directory / f"{wallets}.db"
    journal_of(path, [*node.owners(), *made_up(wallets - len(node.owners()))], slots[0])
    with started(path, {"rpc": node.rpc()}, audit="blocks") as daemon:
        daemon.wait_for("complete_through_slot", slots[-1])
        backlog = node.play(run.size(300, 48))
        daemon.wait_for("finalized_slot", backlog[-1])
        began = time.monotonic()
        daemon.wait_for("complete_through_slot", backlog[-1])
        rate = len(backlog) / (time.monotonic() - began)
        events = len(slots + backlog) * MATCHING
        assert daemon.counts()["accounts_held"] == daemon.counts()["max_position"] == events
        assert not daemon.logged("balance.broken")
        calls = live_calls(node, daemon, live_slots) if live_slots else 0
        return Audited(rate, max(memory_mb(pid, "VmHWM") for pid in daemon.processes()), calls)


def live_calls(node: FullNode, daemon: Daemon, slots: int) -> float:
    """Counted between two moments at which the proof has just caught up with a probe."""

    def caught_up(past: int) -> tuple[int, int]:
        until(lambda: (c := daemon.counts())["complete_through_slot"] == c["finalized_slot"] > past)
        return daemon.counts()["complete_through_slot"], node.calls()

    node.go_live()
    first, calls_before = caught_up(daemon.counts()["finalized_slot"])
    last, calls = caught_up(first + slots - 5)
    return (calls - calls_before) / (last - first)


def parse_rate(url: str, slots: list[int]) -> tuple[float, float]:
    """Blocks a second, and the size of one in MB."""
    config = {"maxSupportedTransactionVersion": TRANSACTION_VERSION_MAX, "rewards": False}
    with requests.Session() as session:
        began = time.monotonic()
        for slot in slots:
            call = {"jsonrpc": "2.0", "id": 1, "method": "getBlock", "params": [slot, config]}
            body = session.post(url, json=call, timeout=10, stream=True).raw.read()
            assert len(msgspec.json.decode(body)["result"]["transactions"]) == BLOCK_TRANSACTIONS
        return len(slots) / (time.monotonic() - began), len(body) / 1e6


def made_up(count: int, seed: int = 0) -> list[str]:
    luck = random.Random(seed)
    return [based58.b58encode(luck.randbytes(32)).decode() for _ in range(count)]


def journal_of(path: Path, wallets: list[str], since_slot: int) -> None:
    create(str(path), None, since_slot)
    with closing(Writer(str(path))) as writer:
        writer.commit([[UseAudit("blocks"), Watch(sorted(wallets), wallet=True)]], 0)


def _divide(recorded: list[Any]) -> tuple[list[str], list[Any], list[Any]]:
    """Owners that are in one transaction each, those transactions, and the others."""

    def owners(result: Any) -> set[str]:
        sides = (result["meta"].get(side) for side in ("preTokenBalances", "postTokenBalances"))
        return {each["owner"] for side in sides for each in side or () if each.get("owner")}

    def keys(result: Any) -> set[str]:
        loaded = (result["meta"].get("loadedAddresses") or {}).values()
        return owners(result).union(result["transaction"]["message"]["accountKeys"], *loaded)

    recorded = [_repeatable(each) for each in recorded if each["meta"]]
    times = Counter(key for each in recorded for key in keys(each))
    rare = {key: each for each in recorded for key in sorted(owners(each)) if times[key] == 1}
    chosen = dict(islice(rare.items(), OWNERS))
    return list(chosen), list(chosen.values()), [r for r in recorded if keys(r).isdisjoint(chosen)]


def _repeatable(result: Any) -> Any:
    """It begins with the balances that it ends with, or each copy would break the balance chain."""
    meta = result["meta"]
    before = {
        "preBalances": meta["postBalances"],
        "preTokenBalances": meta.get("postTokenBalances"),
    }
    return result | {"meta": meta | before}


def _fill_block(recorded: list[Any]) -> tuple[Tx, ...]:
    """The recording has few votes, so its smallest third is used more, to keep mainnet's size."""
    replay = Replay(recorded)
    txs = sorted(iter(replay.next, None), key=lambda tx: len(tx.encode()))
    smaller, any_size = cycle(txs[: len(txs) // 3]), cycle(random.Random(0).sample(txs, len(txs)))
    block, size = [], 0
    for count in range(BLOCK_TRANSACTIONS - MATCHING):
        is_ahead = size > count * BLOCK_BYTES / BLOCK_TRANSACTIONS
        block.append(next(smaller if is_ahead else any_size))
        size += len(block[-1].encode())
    return tuple(block)
