"""What the simulated nodes do wrong.

Faults overlap, but never so as to pass a limit that the guarantees state: the same lie is not told
twice, and one node or the other has every block.
"""

import random
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from bench.kill.customers import WALLETS
from bench.kill.judge import Fact
from bench.kill.world import Fault, Spell, setting, together
from reeflog.simnet import PROGRAM, Chain, Node, Traffic, Tx
from reeflog.simnet.node import Action

if TYPE_CHECKING:
    from bench.kill.simulated import Simulated

HOLE_SLOTS = 10
WRONG_SLOT_BY_MAX = 5
ROLLBACK_SLOTS = (5, 60)
OTHER_CLUSTER_S = 5
OTHER_ERR = {"InstructionError": [9, {"Custom": 9}]}
CALLED = ("getSignaturesForAddress", "getTransaction", "getSignatureStatuses", "getBlock")
MISHAPS: tuple[Action, ...] = ("hang", "drip", "html", "cut", "http_500")
WILD = (
    ("getSlot", "getBlock", "getTransaction", "getFirstAvailableBlock"),
    ("getSlot", "getBlocks", "getSignatureStatuses"),
)


class Weather:
    def __init__(self, world: "Simulated", traffic: Traffic, luck: random.Random) -> None:
        self.undone: set[Fact] = set()
        self._world, self._chain, self._traffic, self._luck = world, world.chain, traffic, luck
        self._primary, self._backup = self._nodes = world.nodes
        self._late_slots: set[int] = set()
        self._repeated: set[str] = set()

    def faults(self, watermark: Callable[[], int]) -> dict[str, Fault]:
        luck, chain, geyser = self._luck, self._chain, self._world.geyser
        primary = partial(setting, self._primary.faults)
        return {
            # The streams
            "drops": lambda: primary(drop_rate=0.25),
            "repeats": lambda: primary(repeat=5),
            "null signatures": lambda: primary(null_signature_rate=0.2),
            "stall": self._stall,
            "refused subscription": partial(self._cut, refuse_subscription="not now"),
            "closed at once": partial(self._cut, close_at_once=True),
            "refused address": self._refuse_a_wallet,
            "slow reader dropped": partial(geyser.drop_readers, lagged=True),
            "replay refused": partial(self._cut_grpc, replay_slots=0),
            "replay ignored": partial(self._cut_grpc, ignore_from_slot=True),
            "phantom": lambda: chain.phantom(self.call()),
            "far-future slot": lambda: chain.phantom(self.call(), chain.slot + 10**9),
            "wrong err": self._notify_wrong_err,
            "wrong slot": self._notify_wrong_slots,
            "never notified": self._never_notify,
            # What a node knows
            "null transactions": lambda: self._either(null_for_slots=40),
            "archive outage": self.archive_outage,
            "lag": lambda: primary(lag_slots=100, lag_rate=luck.choice((0.3, 1))),
            "stuck archive": lambda: self._stick(self._backup, "lag_slots", old_faithful=True),
            "stuck index": lambda: self._stick(luck.choice(self._nodes), "index_lag_slots"),
            "hidden blocks": self._hide_blocks,
            "hole": self._leave_a_hole,
            "snapshot jump": _at_once(self.jump_to_snapshot),
            "unlisted deposit": _at_once(self.unlisted_deposit),
            "another cluster": lambda: self.change_cluster(self._primary, luck.random() < 0.5),
            # How it answers
            "old dialect": lambda: self._either(old_dialect=True),
            "rate limit": self._limit_rate,
            "errors": lambda: self._either(error_rate=0.2, latency_s=0.02),
            "bad replies": self._spoil_replies,
            "wild reply": self._reply_wildly,
            # The chain
            "fork": _at_once(chain.fork),
            "rollback": lambda: self.roll_back(
                chain.finalized_slot - luck.randint(*ROLLBACK_SLOTS)
            ),
            "repeated as failed": lambda: self._repeat_as_failed(watermark()),
        }

    def may_be_late(self, tx: Tx) -> bool:
        return tx.slot in self._late_slots or tx.signature in self._primary.faults.unlisted

    def call(self, **options: Any) -> Tx:
        return self._traffic.make(PROGRAM, **options)

    def deposit(self) -> Tx:
        """Of tokens, so it does not name its wallet."""
        customers = self._world.customers
        return customers.bank.deposit(self._luck.choice(WALLETS), 7, customers.usd)

    def land_quietly(self, tx: Tx) -> Tx:
        """Neither stream tells of it."""
        with self._chain.lock:
            stall = setting(self._world.geyser.faults, stall=True)
            self._chain.submit(tx, notify=False)
            self._chain.advance()
            stall.end()
        return tx

    def archive_outage(self) -> Spell:
        return together(*(setting(node.faults, archive_down=True) for node in self._nodes))

    def jump_to_snapshot(self) -> Tx:
        """The primary is down for some slots, and never gets them."""
        chain, faults = self._chain, self._primary.faults
        with chain.lock:
            first = chain.slot + 1
            chain.advance(3)
            tx = self.land_quietly(self.call())
            chain.advance(3)
            faults.lost_slots = [*faults.lost_slots, range(first, chain.slot + 1)]
        return tx

    def unlisted_deposit(self) -> Tx:
        """No stream or listing ever has it. Its block does, and the next balance shows it."""
        with self._chain.lock:
            tx = self.deposit()
            for node in self._nodes:
                node.faults.unlisted.add(tx.signature)
            return self._chain.submit(tx)

    def change_cluster(self, node: Node, is_far_ahead: bool) -> Spell:
        """Otherwise it is a twin: a few slots ahead, and with the same program."""
        chain = self._chain
        first_slot = 20_000_000 if is_far_ahead else chain.slot - 500
        other = Chain(-1, chain.finality_lag, first_slot, skip_rate=0)
        other.submit(self.call())
        other.advance(520)
        unsubscribe = chain.subscribe(lambda *_: other.advance())
        spell = together(setting(node, impostor=other), Spell(unsubscribe))
        return Spell(spell.end, OTHER_CLUSTER_S)

    def roll_back(self, to_slot: int) -> None:
        chain = self._chain
        with chain.lock:
            finalized = chain.truth(since_slot=to_slot + 1)
            self.undone.update(Fact.of(tx.signature, tx.slot, tx.err) for tx in finalized)
            self._late_slots.update(range(to_slot + 1, chain.finalized_slot + 1))
            chain.roll_back(to_slot)

    def _either(self, **fields: Any) -> Spell:
        return setting(self._luck.choice(self._nodes).faults, **fields)

    def _stall(self) -> Spell:
        socket = setting(self._primary.faults, **{self._luck.choice(("stall", "stall_logs")): True})
        return together(socket, setting(self._world.geyser.faults, stall=True))

    def _cut(self, **fields: Any) -> Spell:
        spell = setting(self._primary.faults, **fields)  # Before anyone can connect again.
        self._world.servers[0].drop_sockets()
        return spell

    def _cut_grpc(self, **fields: Any) -> Spell:
        spell = setting(self._world.geyser.faults, **fields)
        self._world.geyser.drop_readers()
        return spell

    def _refuse_a_wallet(self) -> Spell:
        refused = {"refused_addresses": [self._luck.choice(WALLETS)]}
        grpc = setting(self._backup.faults, **refused)
        return together(grpc, self._cut_grpc(), self._cut(**refused))

    def _notify_wrong_err(self) -> None:
        with self._chain.lock:
            self._chain.phantom(self.land_quietly(self.call(err=OTHER_ERR)), err=None)
            self._chain.phantom(self.land_quietly(self.call()), err=OTHER_ERR)

    def _notify_wrong_slots(self) -> None:
        """Of a new transaction, and of one that was finalized at any time before."""
        chain, luck = self._chain, self._luck
        with chain.lock:
            off_by = luck.choice((-1, 1)) * luck.randint(1, WRONG_SLOT_BY_MAX)
            chain.phantom(self.land_quietly(self.call()), slot=chain.slot + off_by)
            if finalized := chain.truth(PROGRAM):
                chain.phantom(finalized[int(luck.random() * len(finalized))], slot=chain.slot)

    def _never_notify(self) -> None:
        self.land_quietly(self.call())
        self.land_quietly(self.call(logs=None))

    def _stick(self, node: Node, lag: str, **fields: Any) -> Spell:
        """It falls behind by a slot for each new block, and so never goes back."""
        chain, faults, seen = self._chain, node.faults, {self._chain.slot}

        def fall_behind(*_: object) -> None:
            setattr(faults, lag, getattr(faults, lag) + (chain.slot not in seen))
            seen.add(chain.slot)

        spell = setting(faults, **{lag: 0}, **fields)
        return together(Spell(chain.subscribe(fall_behind)), spell)

    def _hide_blocks(self) -> Spell:
        slots = range(self._chain.slot - 100, self._chain.slot + 100)
        answers = (-32004, -32007, -32009, None)
        hidden = self._luck.sample(slots, len(slots) // 2)
        return self._either(hidden_blocks={slot: self._luck.choice(answers) for slot in hidden})

    def _leave_a_hole(self) -> None:
        """No slot is left out twice: two listings that agree are believed."""
        faults = self._primary.faults
        with self._chain.lock:
            first = max(self._chain.slot, max(self._late_slots, default=0)) + 1
            self.land_quietly(self.call())  # Only a listing can tell of this one.
            faults.holes, faults.holes_times = [range(first, first + HOLE_SLOTS)], 1
        self._late_slots.update(faults.holes[0])

    def _limit_rate(self) -> Spell:
        luck = self._luck
        dialect = luck.choice(({}, {"limit_inside_200": True}, {"limit_as_skipped": True}))
        return self._either(calls_per_10s=10, retry_after=luck.choice((None, 1)), **dialect)

    def _spoil_replies(self) -> None:
        node = self._luck.choice(self._nodes)
        for method in CALLED:
            node.script(method, self._luck.choice(MISHAPS))
        node.script("getSignatureStatuses", "short_list")

    def _reply_wildly(self) -> None:
        node, methods = self._luck.choice(list(zip(self._nodes, WILD, strict=True)))
        node.script(self._luck.choice(methods), "wild")

    def _repeat_as_failed(self, watermark: int) -> None:
        """Of the newest transaction that has settled."""
        with self._chain.lock:
            for tx in reversed(self._chain.truth(PROGRAM)):
                is_fit = not self.may_be_late(tx) and tx.signature not in self._repeated
                if is_fit and tx.slot <= watermark:
                    self._repeated.add(self._chain.repeat_as_failed(tx).signature)
                    return


def _at_once(action: Callable[[], object]) -> Fault:
    def fault() -> None:
        action()

    return fault
