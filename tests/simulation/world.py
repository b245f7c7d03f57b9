"""The real engine, planners, jobs and SQLite against a simulated chain, with no socket or sleep."""

import json
import random
from contextlib import suppress
from itertools import count

from msgspec.structs import replace

from reeflog.base.errors import Refused
from reeflog.base.eventlog import off_event, on_event
from reeflog.base.settings import Endpoint, Settings
from reeflog.journal import status
from reeflog.journal.database import create
from reeflog.journal.proof import coverage
from reeflog.journal.reader import Reader, View
from reeflog.journal.writer import Writer
from reeflog.messages.wire import Role, Submit
from reeflog.runtime.engine import Engine
from reeflog.runtime.sockets import JOURNAL
from reeflog.simnet import PROGRAM, Chain, Traffic
from reeflog.stages import planners_for
from tests.simulation.invariants import Referee
from tests.simulation.processes import FakeClock, Ingestor, Network, Provider, Worker

WORKER_ROLES = (Role.GAP_FILLER, Role.REORG_CHECKER, Role.SEALER, Role.HYDRATOR)
EXCHANGES_PER_TURN = 4


class World:
    """Time passes only in `turn`. A referee checks the invariants after each of the engine's steps.

    `endpoints` are names, or dicts of an endpoint's settings. `options` are the other settings.
    """

    def __init__(
        self,
        directory,
        seed=0,
        endpoints=("primary",),
        chain=None,
        since_slot=None,
        turn_s=0.5,
        slots_per_turn=2,
        **options,
    ):
        self.path = str(directory / "reeflog.db")
        self.turn_s = turn_s
        self.slots_per_turn = slots_per_turn
        self.luck = random.Random(f"world {seed}")
        self.clock = FakeClock()
        self.network = Network(self.clock, self.luck)
        self.chain = chain or Chain(seed, finality_lag=8)
        self.traffic = Traffic(seed)
        described = tuple(map(_endpoint, endpoints))
        self.settings = Settings(db=self.path, endpoints=described, timeout_seconds=1, **options)
        self.nodes = {
            each.name: Provider(self.chain, seed=f"{seed} {each.name}", clock=self.clock.now)
            for each in described
        }
        self.node = self.nodes[described[0].name]
        self.faults = self.node.faults
        self.pids = count(1)
        self.processes = {role: Worker(self, role) for role in WORKER_ROLES}
        self.processes[Role.INGESTOR] = Ingestor(self)
        self.chain.subscribe(lambda *block: self.processes[Role.INGESTOR].hear(*block))
        self.engine = self.db = self._writer = None
        self._outgoing = []
        self.refusals = 0
        self.referee = Referee(self)
        on_event(self.referee)
        create(self.path, PROGRAM, since_slot)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill_journal()
        off_event(self.referee)

    # The processes

    def start_journal(self):
        self._writer = Writer(self.path)
        self.db = self._writer.db
        self.db.pragma("synchronous", "off")  # Processes crash here; the machine does not.
        self.engine = Engine(
            self._writer, self.settings, planners_for, self._post, lambda _: None, self.clock
        )

    def use_audit(self, audit):
        """From the next start on."""
        self.settings = replace(self.settings, audit=audit)

    def start(self):
        """Start the journal, and wait until a socket is delivering."""
        connected = len(self.log("stream.connected"))
        self.start_journal()
        self.until(lambda: len(self.log("stream.connected")) > connected)
        return self

    def kill_journal(self, after_commit=False):
        """With `after_commit` it dies between a commit and the messages that tell of it."""
        if self.engine:
            if after_commit:
                with suppress(Refused):
                    self.engine.step(self.network.receive(JOURNAL))
                    self.referee.after_step()
            self._outgoing.clear()
            off_event(self.engine.counter)
            self._close()

    def stop_journal(self):
        """As on SIGTERM."""
        self.engine.stop(self.settings.drain_seconds)
        self.until(lambda: self.engine.finished)
        self.close_journal()

    def close_journal(self):
        """As when the drain limit has passed."""
        self.engine.close()
        self._close()

    def kill(self, role):
        """Another takes its place. What it held is lost."""
        self.processes[role] = Ingestor(self) if role is Role.INGESTOR else Worker(self, role)

    def submit(self, *results):
        """Commit through the running journal, as a command would."""
        self._step([Submit("command", 1, list(results))])

    # Time

    def turn(self):
        ends_at = self.clock.seconds + self.turn_s
        frees_at = self.engine and self.engine.context.endpoints.budget_frees_at
        if frees_at and frees_at < ends_at:  # The real loop wakes then, between two cadences.
            self.clock.seconds = frees_at
            self._step([])
        self.clock.seconds = ends_at
        self.chain.advance(self.slots_per_turn)
        for exchange in range(EXCHANGES_PER_TURN):
            for process in self.processes.values():
                process.turn()
            messages = self.network.receive(JOURNAL)
            if self.engine is None or (exchange and not messages and not self.engine.staged):
                break
            self._step(messages)

    def run(self, seconds, per_turn=0):
        for _ in range(round(seconds / self.turn_s)):
            for _ in range(per_turn):
                self.chain.submit(self.traffic.next())
            self.turn()

    def until(self, condition, limit_s=600):
        deadline = self.clock.now() + limit_s
        while not (value := condition()):
            assert self.clock.now() < deadline, f"gave up waiting: {self.describe()}"
            self.turn()
        return value

    def land(self, count=1, *mentions, notify=True, **made):
        """Put new transactions into one confirmed block."""
        txs = [self.traffic.make(*mentions, **made) for _ in range(count)]
        for tx in txs:
            self.chain.submit(tx, notify=notify)
        self.turn()
        return txs

    def settle(self):
        """Finalize everything so far, and run until nothing about it is owed."""
        self.chain.advance()
        slot = self.chain.slot
        self.chain.finalize()
        self.until(lambda: self._owes_nothing(slot))

    # What the journal holds

    @property
    def watermark(self):
        return self.db.fact("complete_through_slot")

    def status(self):
        return status.report(self.db)

    def rows(self, channel="events", **view):
        rows, after = [], None
        with Reader(self.path) as reader:
            while (page := reader.read(channel, after, 1000, View(**view))).cursor != page.after:
                rows += [json.loads(row.json) for row in page.rows]
                after = page.cursor
        return rows

    def log(self, name):
        return self.referee.log[name]

    def assert_matches_chain(self):
        """After `settle`, with no traffic since."""
        self.referee.at_rest()

    def describe(self):
        tables = ("suspects", "waiting", "proofs", "relistings", "unordered", "rereads")
        debts = {name: self.db.rows(f"SELECT * FROM {name} LIMIT 5") for name in tables}
        return f"{self.status()}\n{debts}\n{self.log('task.failed')[-3:]}"

    def _owes_nothing(self, slot):
        if (self.watermark or 0) < slot or coverage.proven_through(self.db) < slot:
            return False
        return not self.db.value(
            """SELECT EXISTS (SELECT 1 FROM suspects) OR EXISTS (SELECT 1 FROM waiting)
                   OR EXISTS (SELECT 1 FROM relistings WHERE first_slot <= ?1)
                   OR EXISTS (SELECT 1 FROM rereads)
                   OR EXISTS (SELECT 1 FROM events WHERE seal IN ('confirmed', 'missing'))
                   OR EXISTS (SELECT 1 FROM events WHERE payload_state = 'owed')""",
            slot,
        )

    def _post(self, receiver, message):
        self._outgoing.append((receiver, message))

    def _step(self, messages):
        try:
            self.engine.step(messages)
        except Refused:  # It was started while every endpoint was of another cluster.
            assert all(node.refusal for node in self.engine.context.endpoints.nodes)
            self.refusals += 1
            self.kill_journal()
            return
        self.referee.after_step()
        for receiver, message in self._outgoing:
            self.network.send(JOURNAL, receiver, message)
        self._outgoing.clear()

    def _close(self):
        self._writer.close()
        self.engine = self.db = None


def _endpoint(given):
    fields = {"name": given} if isinstance(given, str) else given
    host = f"{fields['name']}.invalid"  # Never dialled.
    return Endpoint(**{"rpc": f"http://{host}", "ws": f"ws://{host}", **fields})
