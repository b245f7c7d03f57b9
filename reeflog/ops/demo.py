"""The whole pipeline against a simulated node that misbehaves, judged by that node's own truth."""

import json
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from reeflog.base.errors import ReeflogError
from reeflog.base.settings import Endpoint, Settings
from reeflog.delivery.client import Mailbox
from reeflog.journal import database, status
from reeflog.journal.reader import Reader, View
from reeflog.messages.wire import Role
from reeflog.runtime.launcher import Launcher
from reeflog.simnet import PROGRAM, Chain, Faults, Node, Server, Ticker, Traffic

DROP_RATE = 0.25
SLOT_S = 0.05
EVENTS_PER_SLOT = 2
FINALITY_LAG_SLOTS = 12
ACT_SLOTS = 40
PATIENCE_S = 60

Event = tuple[str, int]  # A signature and its slot.


class Score(NamedTuple):
    delivered: int
    missing: int
    doubled: int
    false: int  # Delivered and left standing, though the chain does not hold it.

    @property
    def is_perfect(self) -> bool:
        return not (self.missing or self.doubled or self.false)


def score(delivered: list[Event], truth: list[Event]) -> Score:
    got, real = set(delivered), set(truth)
    return Score(len(delivered), len(real - got), len(delivered) - len(got), len(got - real))


class Outcome(NamedTuple):
    on_chain: int
    reeflog: Score
    bare_subscriber: Score
    counts: dict[str, Any]


def run(say: Callable[[str], None], show: Callable[[dict[str, Any]], None], audit: bool) -> Outcome:
    """`show` is given each event as it arrives."""
    with ExitStack() as stack:
        db = f"{stack.enter_context(tempfile.TemporaryDirectory())}/demo.db"
        database.create(db, PROGRAM)
        chain = Chain(finality_lag=FINALITY_LAG_SLOTS)
        server = stack.enter_context(Server(Node(chain, Faults(drop_rate=DROP_RATE))))
        ticker = stack.enter_context(Ticker(chain, Traffic(), SLOT_S, per_slot=0))
        heard_bare = stack.enter_context(_bare_subscriber(server.ws_url))
        endpoint = Endpoint(name="simulated", rpc=server.rpc_url, ws=server.ws_url)
        settings = Settings(db=db, endpoints=(endpoint,), repair_every=int(audit), seal_every=1)
        launcher = Launcher(settings, say)
        stack.callback(launcher.stop)
        demo = _Demo(stack.enter_context(Reader(db)), launcher, chain, show)

        say(f"a simulated node is up; it drops {DROP_RATE:.0%} of its notifications")
        demo.play_until(lambda: server.subscribers == 2)
        ticker.per_slot = EVENTS_PER_SLOT
        for role in (Role.INGESTOR, Role.JOURNAL):
            demo.play(ACT_SLOTS)
            say(f"SIGKILL to the {role}")
            next(child for child in launcher.children if child.role is role).signal(signal.SIGKILL)
        demo.play(ACT_SLOTS)
        ticker.per_slot = 0
        demo.play(FINALITY_LAG_SLOTS - 2)  # Only the last few are then still open to a fork.
        say(f"a fork abandons {len(chain.fork(reland=0))} confirmed transactions")
        last_slot = chain.slot + FINALITY_LAG_SLOTS
        say("the traffic has stopped; waiting for finality and for the proof")
        if audit:
            demo.play_until(lambda: demo.counts()["complete_through_slot"] >= last_slot)
        else:
            demo.play(ACT_SLOTS)

        truth = [(tx.signature, tx.slot or 0) for tx in chain.truth(PROGRAM)]
        standing = demo.standing()
        return Outcome(len(truth), score(standing, truth), score(heard_bare, truth), demo.counts())


class _Demo:
    def __init__(
        self, reader: Reader, launcher: Launcher, chain: Chain, show: Callable[..., None]
    ) -> None:
        self._reader = reader
        self._launcher = launcher
        self._chain = chain
        self._show = show
        self._cursor = 0

    def play(self, slots: int) -> None:
        last = self._chain.slot + slots
        self.play_until(lambda: self._chain.slot >= last)

    def play_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            if not self._launcher.keep_up() or time.monotonic() > deadline:
                raise ReeflogError("the demo's daemon stopped or made no progress; see above")
            time.sleep(SLOT_S)
            page = self._reader.read("events", self._cursor, 1000, View())
            self._cursor = page.cursor
            for row in page.rows:
                self._show(json.loads(row.json))

    def counts(self) -> dict[str, Any]:
        return status.counts(self._reader.db)

    def standing(self) -> list[Event]:
        events = (event for batch in Mailbox(self._reader.db.path).events() for event in batch)
        return [(each.signature, each.slot) for each in events if each.seal != "reverted"]


@contextmanager
def _bare_subscriber(url: str) -> Iterator[list[Event]]:
    """What a plain logsSubscribe client gets. It is never killed."""
    heard: list[Event] = []
    params = [{"mentions": [PROGRAM]}, {"commitment": "confirmed"}]

    def listen() -> None:
        with suppress(ConnectionClosed):
            for frame in socket:
                if result := json.loads(frame).get("params", {}).get("result"):
                    heard.append((result["value"]["signature"], result["context"]["slot"]))

    with connect(url, proxy=None) as socket:
        request = {"jsonrpc": "2.0", "id": 1, "method": "logsSubscribe", "params": params}
        socket.send(json.dumps(request))
        threading.Thread(target=listen, daemon=True).start()
        yield heard
