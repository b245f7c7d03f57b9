"""A simulated chain behind two nodes: the primary with a WebSocket, and the backup with gRPC."""

import random
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from bench.kill.customers import WALLETS, Customers
from bench.kill.judge import Fact, Truth
from bench.kill.weather import Weather
from bench.kill.world import Fault
from reeflog.simnet import PROGRAM, Chain, Node, Server, Ticker, Traffic, Tx
from reeflog.simnet.geyser import Geyser
from reeflog.simnet.jsonrpc import Call

SLOT_S = 0.05
FINALITY_LAG_SLOTS = 12


class TrappedNode(Node):
    """Its `trap` sees each call and its answer, and may give another answer."""

    trap: Callable[[Call, Any], Any] | None = None

    def _answer(self, call: Call) -> Any:
        answer = super()._answer(call)
        return (self.trap and self.trap(call, answer)) or answer


class Simulated(ExitStack):
    program = PROGRAM
    wallets = WALLETS

    def __init__(self, seed: int) -> None:
        super().__init__()
        self.chain = chain = Chain(seed, FINALITY_LAG_SLOTS, empty_blocks=seed % 2 == 0)
        self.origin_slot = chain.finalized_slot
        self.customers = Customers(chain, 2 * seed)
        self.nodes = [TrappedNode(chain, seed=2 * seed + each) for each in range(2)]
        self.servers = [self.enter_context(Server(node)) for node in self.nodes]
        self.geyser = self.enter_context(Geyser(self.nodes[1]))
        self.endpoints = [
            {"name": "primary", "rpc": self.servers[0].rpc_url, "ws": self.servers[0].ws_url},
            {"name": "backup", "rpc": self.servers[1].rpc_url, "grpc": self.geyser.url, "batch": 5},
        ]
        self.weather = Weather(self, Traffic(2 * seed + 1), random.Random(f"faults {seed}"))
        self.customers.pay_everyone()
        chain.advance(100)  # Out of a rollback's reach.
        self._ticker = self.enter_context(Ticker(chain, self.customers, SLOT_S, 0))

    def faults(self, watermark: Callable[[], int]) -> Mapping[str, Fault]:
        return self.weather.faults(watermark)

    def start_traffic(self, rate: float) -> None:
        self._ticker.per_slot = rate * SLOT_S

    def stop_traffic(self) -> int:
        with self.chain.lock:
            self._ticker.per_slot = 0
            self.customers.pay_everyone()
            self.chain.finalize()
            return self.chain.finalized_slot

    def truth(self) -> Truth:
        weather, watched = self.weather, {PROGRAM, *WALLETS}
        txs = {Fact.of(tx.signature, tx.slot, tx.err): tx for tx in self.chain.truth()}
        logs = {
            fact: tx.logs
            for fact, tx in txs.items()
            if watched.intersection(tx.keys) or watched.intersection(_token_owners(tx))
        }
        sides = set(self.customers.side_accounts)
        return Truth(
            logs,
            self.customers.balances(),
            of_program=[fact for fact, tx in txs.items() if PROGRAM in tx.keys],
            undone=weather.undone,
            may_be_late={fact for fact, tx in txs.items() if weather.may_be_late(tx)},
            optional={fact for fact in txs.keys() - logs if sides.intersection(txs[fact].keys)},
        )


def _token_owners(tx: Tx) -> set[str]:
    meta = tx.result()["meta"]
    return {each["owner"] for each in meta["preTokenBalances"] + meta["postTokenBalances"]}
