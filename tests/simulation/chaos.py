"""One seed's story: a random deployment, a spell of random trouble, and then calm."""

import random

from reeflog.journal.proof import blocks
from reeflog.journal.proof.coverage import Span
from reeflog.messages.commands import Unwatch, Watch
from reeflog.simnet import PROGRAM, Chain, Faults, Traffic, address
from tests.simulation.customers import Customers
from tests.simulation.processes import Weather
from tests.simulation.world import World

SECOND = address("a second program")
STORM_TURNS = 36
HISTORY_SLOTS = 30
WRONG_ERR = {"InstructionError": [9, "InvalidSeeds"]}


def play(directory, seed):
    """Raises AssertionError if an invariant breaks. Returns the event log."""
    luck = random.Random(f"chaos {seed}")
    with _deploy(directory, seed, luck) as world:
        storm = Storm(world, luck)
        world.start_journal()
        for _ in range(STORM_TURNS):
            storm.blow()
            world.turn()
        storm.end()
        world.settle()
        world.assert_matches_chain()
        world.stop_journal()
        assert world.log("daemon.stopped")[-1] == {"drained": True, "in_flight": 0}
        return world.referee.log


def _deploy(directory, seed, luck):
    chain = Chain(
        seed,
        finality_lag=luck.choice([0, 6, 12]),
        skip_rate=luck.choice([0.05, 0.3]),
        empty_blocks=luck.random() < 0.2,
    )
    since_slot = chain.slot + HISTORY_SLOTS // 3 if luck.random() < 0.3 else None
    past = Traffic(-1 - seed)
    for _ in range(luck.choice([0, 6])):
        chain.submit(past.next())
        chain.advance(HISTORY_SLOTS // 6)
    chain.advance(HISTORY_SLOTS)
    names = luck.choice([["primary"], ["primary", "backup"]])
    return World(
        directory,
        seed,
        [{"name": name, "batch": luck.choice([1, 1, 5])} for name in names],
        chain,
        since_slot,
        repair_every=luck.choice([1, 2]),
        seal_every=luck.choice([1, 4]),
        reorg_every=luck.choice([3, 10]),
        repair_pages=luck.choice([1, 40]),
        repair_lookback=luck.choice([0, 0, 0, 20]),
        block_threshold=luck.choice([0, 0, 2]),
        accounts=luck.random() < 0.2,
        audit=luck.choice(["index", "blocks"]),
    )


class Storm:
    """Each seed gets its own few kinds of trouble, so that no kind drowns out the others."""

    def __init__(self, world, luck):
        self.world, self.chain, self.luck = world, world.chain, luck
        self.nodes = list(world.nodes.values())
        self.per_turn = luck.choice([0.2, 1, 2])
        self.mentions = luck.choice([[(PROGRAM,)], [(PROGRAM,), (SECOND,), (PROGRAM, SECOND)]])
        share = 0.6 if world.settings.audit == "blocks" else 0.15  # Listing them is slow.
        self.customers = Customers(world, luck) if luck.random() < share else None
        self.made = []
        self.undone_seq = None
        self.foreign_until = {}
        self.troubles = luck.sample(
            [
                *(self.fork, self.phantom, self.misreport, self.crash_journal, self.crash_process),
                *(self.spoil_socket, self.spoil_node, self.spoil_replies, self.spoil_network),
                *(self.hide_blocks, self.heal_node, self.burst, self.cut_page),
                *(self.jump_to_snapshot, self.change_cluster, self.wild_reply, self.lag_index),
                *(self.step_clock, self.repeat_as_failed),
                *(self.switch_audit, self.hollow_block, self.read_again),
                # Each of these heals only if the others leave the second listing alone.
                luck.choice([self.overlook, self.overlook, self.prune, self.roll_back]),
            ],
            k=luck.randint(3, 11),
        )
        for node in self.nodes:
            node.faults.old_dialect = luck.random() < 0.5
            node.faults.drop_rate = luck.choice([0, 0.25, 0.5])
            node.faults.lag_slots, node.faults.lag_rate = luck.choice([0, 0, 10]), 0.3
            if luck.random() < 0.2:
                node.faults.ignores_min_context_slot, node.faults.lag_rate = True, 1
            node.faults.local_from_slot = luck.choice([0, self.chain.slot])
        if len(self.nodes) > 1 and luck.random() < 0.2:
            archive = self.nodes[-1].faults
            archive.old_faithful, archive.lag_slots, archive.lag_rate = True, 20, 1
        if luck.random() < 0.1:
            world.faults.max_version = 0
            world.referee.may_lack_payloads = True

    def blow(self):
        world, luck = self.world, self.luck
        for node, until in self.foreign_until.items():
            if world.clock.now() >= until:
                node.impostor = None
            elif node.impostor:
                node.impostor.advance(world.slots_per_turn)
        if world.engine is None and luck.random() < 0.4:
            world.start_journal()
        if world.engine and len(self.mentions) > 1:
            if not world.db.watches(SECOND) and luck.random() < 0.3:
                world.submit(Watch([SECOND]))
            elif luck.random() < 0.01:
                world.submit(Unwatch([SECOND]))
        for _ in range(int(luck.random() * 2 * self.per_turn + luck.random())):
            self.made.append(self.chain.submit(self._make()))
        if self.customers:
            self.customers.turn()
        if luck.random() < 0.6 and self.troubles:
            luck.choice(self.troubles)()

    def end(self):
        world = self.world
        world.network.weather = Weather()
        for node in self.nodes:
            self.heal_node(node)
            node.impostor = None
        self.nodes[-1].faults.lost_slots = ()  # As when the operator adds an archive.
        if world.settings.audit == "blocks" or self.read_again in self.troubles:
            world.node.faults.max_version = None  # Or the blocks stay owed, as they should.
        world.clock.fast_by_s = 0
        world.turn_s = 1
        for _ in range(2):  # A refusal from the storm may still be on its way.
            if world.engine is None:
                world.start_journal()
            world.run(world.network.weather.delay_max_s + 1)
        # A turn has room for one task under a learned rate limit, so a restart forgets it.
        nodes = world.engine.context.endpoints.nodes
        if any(node.budget.limits(world.clock.now()) for node in nodes):
            world.kill_journal()
            world.start_journal()
        if self.undone_seq:
            world.until(lambda: any(row["seq"] == self.undone_seq for row in world.rows("reorgs")))

    def burst(self):
        """More in one slot than the next page has room for."""
        self.troubles.remove(self.burst)
        self.made += [self.chain.submit(self._make()) for _ in range(self.luck.randint(10, 30))]

    def cut_page(self):
        """Once only: a second try that agrees is believed."""
        self.troubles.remove(self.cut_page)
        mishap = self.luck.choice(["empty", "short_list"])
        self.luck.choice(self.nodes).script("getSignaturesForAddress", mishap)

    def hollow_block(self):
        """Once only, a block comes with the right hashes and none of its transactions."""
        self.troubles.remove(self.hollow_block)
        self.luck.choice(self.nodes).hollow_slot = self.chain.slot + 1

    def switch_audit(self):
        self.crash_journal()
        self.world.use_audit("index" if self.world.settings.audit == "blocks" else "blocks")

    def read_again(self):
        """As when the balances show a break."""
        if self.world.engine and (last := self.world.watermark):
            blocks.ask_again(self.world.db, Span(last - self.luck.randint(0, 20), last))

    def roll_back(self):
        """Once, and far enough to undo a settled event."""
        settled = self.world.rows("settled", logs=False)
        if settled and not self.undone_seq:
            undone = self.luck.choice(settled)
            self.undone_seq, self.world.referee.rolled_back = undone["seq"], True
            self.chain.roll_back(undone["slot"] - self.luck.randint(1, 10))

    def jump_to_snapshot(self):
        """A node is down for a while, and comes back without the slots that it missed."""
        self.troubles.remove(self.jump_to_snapshot)
        node, first = self.luck.choice(self.nodes), self.chain.slot + 1
        for _ in range(3):
            self.made.append(self.chain.submit(self._make(), notify=False))
            self.chain.advance(self.luck.randint(2, 8))
        node.faults.lost_slots = [range(first, self.chain.slot)]
        self.world.referee.may_lack_payloads = True

    def change_cluster(self):
        """For some seconds a URL answers as another cluster: far ahead, far behind, or a twin."""
        world, luck, node = self.world, self.luck, self.luck.choice(self.nodes)
        is_known = world.engine and world.db.fact("genesis_hash")
        if is_known and world.clock.now() > self.foreign_until.get(node, -99) + 5:
            first_slot = luck.choice([20_000_000, 100, self.chain.slot - 20])
            node.impostor = Chain(-1, self.chain.finality_lag, first_slot, skip_rate=0.05)
            traffic = Traffic(f"foreign {world.clock.now()}")
            for _ in range(luck.choice([0, 10])):
                node.impostor.submit(traffic.next())
                node.impostor.advance(2)
            self.foreign_until[node] = world.clock.now() + luck.uniform(5, 20)

    def wild_reply(self):
        """Once only: a second reply that agrees is believed."""
        self.troubles.remove(self.wild_reply)
        methods = (*_MISHAPS.keys() - {"getSignaturesForAddress"}, "getFirstAvailableBlock")
        later = [None] * self.luck.randint(0, 4)
        self.luck.choice(self.nodes).script(self.luck.choice(sorted(methods)), *later, "wild")

    def lag_index(self):
        """The index writer stops for a moment. What it has written stays written."""
        faults = self.luck.choice(self.nodes).faults
        if not faults.lag_slots or faults.lag_rate == 1:  # Or it is a pool that mixes its answers.
            faults.index_lag_slots = min(faults.index_lag_slots + self.world.slots_per_turn, 12)

    def step_clock(self):
        self.world.clock.fast_by_s = self.luck.choice([7200, 0, -7200])

    def repeat_as_failed(self):
        settled = self.world.rows("settled", logs=False)
        tx = settled and self.chain.find(self.luck.choice(settled)["signature"])
        if tx and tx.slot <= self.chain.finalized_slot and not self.world.referee.rolled_back:
            self.troubles.remove(self.repeat_as_failed)
            self.chain.repeat_as_failed(tx)

    def fork(self):
        self.chain.fork(reland=0.6)

    def phantom(self):
        self.chain.phantom(self._make(), self.chain.slot - self.luck.choice([0, 0, 5, 25]))

    def misreport(self):
        """Notify a real signature with the wrong slot or err, before its true notice or after."""
        if self.made:
            tx = self.luck.choice([self.made[-1], self.luck.choice(self.made)])
            if self.luck.random() < 0.5:
                self.chain.phantom(tx, err=None if tx.err else WRONG_ERR, logs=["wrong"])
            elif tx.logs:  # Wrong logs at the right slot, with the right err, cannot be told.
                self.chain.phantom(tx, self.chain.slot + self.luck.randint(-20, 3))

    def crash_journal(self):
        self.world.kill_journal(after_commit=self.luck.random() < 0.5)

    def crash_process(self):
        self.world.kill(self.luck.choice(list(self.world.processes)))

    def spoil_network(self):
        self.world.network.weather = Weather(*(self.luck.choice([0, 0.1, 0.2]) for _ in range(3)))

    def spoil_socket(self):
        node = self.luck.choice(self.nodes)
        node.socket_down = self.luck.random() < 0.3
        self._set(node, drop_rate=0.5, repeat=3, stall=True, null_signature_rate=0.3)

    def spoil_node(self):
        node = self.luck.choice(self.nodes)
        node.http_down = self.luck.random() < 0.15
        lag = node.faults.lag_slots, node.faults.lag_rate
        node.faults.lag_rate = self.luck.choice([0.3, 1])
        self._set(
            node,
            lag_slots=self.luck.choice([3, 15, 100]),
            archive_down=True,
            null_for_slots=20,
            error_rate=0.2,
            latency_s=1.5,
            calls_per_10s=8,
        )
        # If it went back in time as well, its listings would be unsound, as in `overlook`.
        faults = node.faults
        if faults.ignores_min_context_slot or faults.old_faithful or faults.index_lag_slots:
            faults.lag_slots, faults.lag_rate = lag

    def spoil_replies(self):
        method = self.luck.choice(list(_MISHAPS))
        mishaps = ("hang", "html", "cut", "http_429", -32019, *_MISHAPS[method])
        self.luck.choice(self.nodes).script(method, *self.luck.choices(mishaps, k=2))

    def hide_blocks(self):
        slots = range(self.chain.slot - 15, self.chain.slot + 5)
        codes = (-32004, -32007, -32009, None)
        hidden = {slot: self.luck.choice(codes) for slot in self.luck.sample(slots, 12)}
        self.luck.choice(self.nodes).faults.hidden_blocks = hidden

    def overlook(self):
        """One page leaves out some slots, which no other page has or will."""
        overlooked = self.world.referee.overlooked
        first = max(self.chain.slot, max(overlooked, default=0) + 1)
        faults = self.luck.choice(self.nodes).faults
        if not faults.holes_times:
            faults.holes, faults.holes_times = [range(first, first + 6)], 1
            overlooked.update(faults.holes[0])

    def prune(self):
        self.luck.choice(self.nodes).faults.first_available_slot = self.chain.finalized_slot - 6
        self.world.referee.may_lack_payloads = True

    def heal_node(self, node=None):
        node = node or self.luck.choice(self.nodes)
        kept = ("old_dialect", "max_version", "holes", "holes_times", "lost_slots")
        kept += ("ignores_min_context_slot", "old_faithful", "local_from_slot")
        node.faults = Faults(**{name: getattr(node.faults, name) for name in kept})
        node.http_down = node.socket_down = False

    def _make(self):
        luck = self.luck
        return self.world.traffic.make(
            *luck.choice(self.mentions),
            err=luck.choice([None, None, None, "AccountInUse", {"DuplicateInstruction": 3}]),
            version=luck.choice(["legacy", 0, 1]),
            executed=luck.random() > 0.05,
        )

    def _set(self, node, **choices):
        for name in self.luck.sample(list(choices), self.luck.randint(1, 2)):
            setattr(node.faults, name, choices[name])


_MISHAPS = {
    "getSlot": (-32005,),
    "getSignaturesForAddress": (-32020, -32016, "null"),
    "getSignatureStatuses": ("short_list", "empty"),
    "getTransaction": ("null", "null"),
    "getBlock": ("null", -32004, -32007, -32009),
    "getBlocks": ("empty", "short_list"),
}
