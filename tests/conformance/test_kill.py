"""The kill test of `bench.kill`, on a real ledger behind two bad networks.

REEFLOG_KILL_SECONDS makes it longer, and pytest's `-s` shows its report.
"""

import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import partial
from itertools import count

import pytest

from bench.kill.judge import Fact, Truth
from bench.kill.trial import Plan, Trial
from bench.kill.world import setting
from tests.conformance.bank import KINDS, Draft
from tests.conformance.programs import TOKEN, TOKEN_2022
from tests.conformance.proxy import Proxy
from tests.conformance.test_sink import AS_NOBODY
from tests.support import postgres

SECONDS = int(os.environ.get("REEFLOG_KILL_SECONDS", 15))
RATE = 20


class RealWorld(ExitStack):
    """The shop is both the journal's first address and a wallet."""

    def __init__(self, validator, bank, judge):
        super().__init__()
        self.program, self.origin_slot = str(bank.shop), bank.opened_slot
        self.wallets = [self.program]
        self._validator, self._bank, self._judge = validator, bank, judge
        self._proxies = [self.enter_context(Proxy(validator)) for _ in range(2)]
        self.endpoints = [{"rpc": each.rpc, "ws": each.ws, "batch": 20} for each in self._proxies]
        self._thread, self._traffic = self.enter_context(ThreadPoolExecutor(1)), None
        self._stop = threading.Event()
        self.callback(self._stop.set)

    def faults(self, _):
        return {
            f"{name} {number}": fault
            for number, proxy in enumerate(self._proxies)
            for name, fault in {
                "drops": partial(setting, proxy, drop_rate=0.7),
                "cut replies": partial(setting, proxy, cut_rate=0.1),
                "cut connections": proxy.cut,
            }.items()
        }

    def start_traffic(self, rate):
        self._traffic = self._thread.submit(self._pay, rate)

    def stop_traffic(self):
        if self._traffic:
            self._stop.set()
            self._traffic.result()
        self._judge.read()
        return self._judge.read_through

    def truth(self):
        logs, of_program = {}, []
        for landed in self._judge.ledger:
            fact, meta = Fact.of(*landed.fact[:3]), landed.meta
            owners = [
                each["owner"] for each in meta["preTokenBalances"] + meta["postTokenBalances"]
            ]
            if self.program in landed.keys + owners:
                logs[fact] = landed.fact.logs
                of_program += [fact] * (self.program in landed.keys)
        return Truth(logs, self._balances(), of_program)

    def _pay(self, rate):
        """Each second, some of every kind, and token deposits that do not name the shop."""
        bank, amounts = self._bank, count(1000)
        while not self._stop.is_set():
            deposits = [
                mint.transfer(bank.customer.pubkey(), mint.account(bank.shop), next(amounts))
                for mint in (bank.token, bank.token_2022)
                for _ in range(max(rate - len(KINDS), 2) // 2)
            ]
            # Each `set_owner` gives the index audit one more account to list, for good.
            kinds = [kind for kind in KINDS if kind != "set_owner" or len(bank.landed) < 200]
            drafts = [*map(bank.draft, kinds), *(Draft([d], [bank.customer]) for d in deposits)]
            with bank.landing(*drafts):
                self._stop.wait(1)

    def _balances(self):
        shop, call = self.program, self._validator.call
        held = Counter({(shop, None): call("getBalance", shop)["value"]})
        for program in (TOKEN, TOKEN_2022):
            wanted = {"programId": str(program)}, {"encoding": "jsonParsed"}
            for each in call("getTokenAccountsByOwner", shop, *wanted)["value"]:
                info = each["account"]["data"]["parsed"]["info"]
                held[shop, info["mint"]] += int(info["tokenAmount"]["amount"])
        return held


@pytest.mark.parametrize("installed", ["tower"], indirect=True)
def test_nothing_is_lost_and_the_credits_add_up(validator, bank, judge, tmp_path):
    plan = Plan(SECONDS, seed=1, rate=RATE, patience_s=180)
    has_sink = postgres.is_installed()
    with (
        postgres.Postgres("fsync=off", through=AS_NOBODY) if has_sink else nullcontext() as server,
        RealWorld(validator, bank, judge) as world,
        Trial(plan, tmp_path, world, server) as trial,
    ):
        trial.rest()
        trial.rage()
        result = trial.settle()
        truth = world.truth()
    print("", *result.report(), sep="\n")
    assert result.violations == []
    assert len(truth.logs) > len(truth.of_program) > 0
    assert len([amount for amount in truth.balances.values() if amount]) == 4
