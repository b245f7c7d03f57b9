"""One run: a fixed opening, random kills and faults, a calm, and the verdicts."""

import json
import random
import re
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any, TypeVar

from bench.kill import judge
from bench.kill.judge import Fact, Verdict
from bench.kill.processes import VICTIMS, Cast
from bench.kill.sabotage import SABOTAGES, copy_source
from bench.kill.weather import WRONG_SLOT_BY_MAX, Weather, rounds
from bench.measure import until
from reeflog.journal import database, status
from reeflog.journal.webhooks import deliveries
from reeflog.messages.wire import Role
from reeflog.pipeline.reorg.plan import SUSPECTS_AT_ONCE
from reeflog.simnet import PROGRAM, Chain, Node, Server, Ticker, Traffic
from tests.support.receiver import Receiver

SLOT_S = 0.05
FINALITY_LAG_SLOTS = 12
STEP_S = 0.05
KILL_EVERY_S = (0.2, 2.2)
FAULT_EVERY_S = (0.1, 1.2)
OPENING_EVENTS = SUSPECTS_AT_ONCE + 8
SETTINGS = """\
repair_every = 1
seal_every = 1
reorg_every = 1
reorg_lookback = 3000
webhook_every = 1
stall_seconds = 2
timeout_seconds = 2
webhook_config = {webhooks}
rpc = "{server.rpc_url}"
ws = "{server.ws_url}"
"""
CRASH = re.compile(r"^.*(?:Traceback|loop\.crashed|ended \((?!Killed)).*$", re.MULTILINE)

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    seconds: float
    seed: int
    rate: float  # Transactions a second.
    sabotage: str | None = None
    patience_s: float = 900
    # A journal that was rate-limited speeds up again over minutes. A new one does so at once.
    kill_journal_last: bool = False


@dataclass
class Result:
    on_chain: int
    consumers: dict[str, Verdict]
    controls: dict[str, Verdict]
    kills: Counter[str]
    sender_kills: int
    faults: Counter[str]
    late: int
    calm_s: float = 0
    troubles: list[str] = field(default_factory=list)

    @property
    def violations(self) -> list[str]:
        found = [
            f"{name}: {len(offenders)} {kind.replace('_', ' ')}, such as {offenders[0]}"
            for name, verdict in self.consumers.items()
            for kind, offenders in verdict.violations.items()
        ]
        unharmed = [name for name, verdict in self.controls.items() if not verdict.lost]
        too_mild = [f"{name}: lost nothing, so the run shows nothing" for name in unharmed]
        return found + too_mild + self.troubles


def run(plan: Plan, directory: Path) -> Result:
    with ExitStack() as stack:
        trial = _Trial(plan, directory, stack)
        trial.open()
        trial.rage()
        return trial.settle()


class _Trial:
    def __init__(self, plan: Plan, directory: Path, stack: ExitStack) -> None:
        copy_source(directory, SABOTAGES[plan.sabotage] if plan.sabotage else None)
        self._plan = plan
        self._chain = chain = Chain(plan.seed, FINALITY_LAG_SLOTS)
        self._server = server = stack.enter_context(Server(Node(chain, seed=plan.seed)))
        self._ticker = stack.enter_context(Ticker(chain, Traffic(2 * plan.seed), SLOT_S, 0))
        self._weather = Weather(server, Traffic(2 * plan.seed + 1), self._luck("faults"))
        self._hook = stack.enter_context(Receiver(directory)).hook()

        db = str(directory / "reeflog.db")
        database.create(db, PROGRAM, chain.finalized_slot)
        self._db = stack.enter_context(closing(database.open_to_read(db)))
        webhooks, settings = directory / "webhooks.json", directory / "reeflog.toml"
        # A request that timed out would be repeated, with no kill to account for it.
        webhooks.write_text(json.dumps({"targets": [self._hook.target(timeout_ms=60_000)]}))
        settings.write_text(SETTINGS.format(webhooks=json.dumps(str(webhooks)), server=server))
        self._cast = stack.enter_context(Cast(directory, db, settings, server.ws_url))

    def open(self) -> None:
        """Try the audit, the evidence rule and the receipts once each, whatever the seed."""
        node, cast = self._server.node, self._cast
        self._until(lambda: self._server.subscribers == 3)
        self._weather.land_unnotified()
        self._ticker.per_slot = self._plan.rate * SLOT_S
        self._until(lambda: len(self._hook.requests()) >= OPENING_EVENTS)
        last_slot = self._stop_traffic()
        self._until(lambda: self._owed(last_slot).keys() <= {"second listings"})

        # Nothing is left to hydrate, so each look-up is the trial of a real event. With more of
        # them than are ever under way at once, some trials have ended.
        with self._chain.lock:
            node.faults.archive_down = True
            node.fetched.clear()
        self._until(lambda: node.fetched.total() > SUSPECTS_AT_ONCE)
        node.faults.archive_down = False
        self._until(lambda: cast.kill(Role.JOURNAL))

    def rage(self) -> None:
        """It goes on past its time until every victim and every fault has had a turn."""
        cast, weather = self._cast, self._weather
        self._ticker.per_slot = self._plan.rate * SLOT_S
        kill_luck, fault_luck = self._luck("kills"), self._luck("pauses")
        victims = rounds(VICTIMS, kill_luck)
        victim = next(victims)
        kill_at = fault_at = time.monotonic()
        ends_at = kill_at + self._plan.seconds

        def is_over() -> bool:
            unplayed = {*VICTIMS, *weather.faults} - {*cast.kills, *weather.played}
            return time.monotonic() >= ends_at and not (unplayed and self._plan.seconds)

        while not is_over():
            cast.require_alive()
            now = time.monotonic()
            weather.clear(now)
            if now >= fault_at:
                weather.worsen(now)
                fault_at += fault_luck.uniform(*FAULT_EVERY_S)
            if now >= kill_at and cast.kill(victim):
                victim = next(victims)
                kill_at += kill_luck.uniform(*KILL_EVERY_S)
            time.sleep(STEP_S)

    def settle(self) -> Result:
        calm_since = time.monotonic()
        self._weather.clear(inf)
        last_slot = self._stop_traffic()
        if self._plan.kill_journal_last:
            self._until(lambda: self._cast.kill(Role.JOURNAL))

        def judged_at_rest() -> Result | None:
            before = status.counts(self._db)["max_seq"]
            if self._owed(last_slot):
                return None
            result = self._judge()
            return result if status.counts(self._db)["max_seq"] == before else None

        try:
            result = self._until(judged_at_rest)
        except TimeoutError:
            result = self._judge()
            result.troubles.append(f"it never settled; still owed: {self._owed(last_slot)}")
        result.calm_s = time.monotonic() - calm_since
        return result

    def _stop_traffic(self) -> int:
        """Finalize all of it, and return the last slot that a notification can have named."""
        with self._chain.lock:
            self._ticker.per_slot = 0
            last_slot = self._chain.slot + 1 + WRONG_SLOT_BY_MAX
            self._chain.finalize()
        return last_slot

    def _owed(self, last_slot: int) -> dict[str, int]:
        """What reeflog itself says is left. This decides when to judge, and nothing else."""
        db, tails = self._db, self._cast.tails
        with db:
            counts, hooks = status.counts(db), deliveries.overview(db)
            relistings = db.value(
                "SELECT count(*) FROM relistings WHERE first_slot <= ?", last_slot
            )
        owed = {
            "slots": max(last_slot - (counts["complete_through_slot"] or 0), 0),
            "second listings": relistings,
            **{key: counts[key] for key in ("unsealed", "suspects", "payload_pending")},
            "tail": counts["max_seq"] - tails["tail"].cursor,
            "reorg tail": counts["max_reorg_id"] - tails["reorg tail"].cursor,
            "settled": counts["max_position"] - tails["settled"].cursor,
            "webhook": sum(hook.pending_events + hook.pending_retractions for hook in hooks),
        }
        return {name: count for name, count in owed.items() if count}

    def _judge(self) -> Result:
        cast, weather = self._cast, self._weather
        truth = {
            Fact.of(tx.signature, tx.place[0], tx.err): tx.logs for tx in self._chain.truth(PROGRAM)
        }
        lives = {name: tail.lives() for name, tail in cast.tails.items()}
        requests = self._hook.requests()
        bodies = [request.body for request in requests]
        consumers = {
            "tail": judge.of_tail(truth, lives["tail"], lives["reorg tail"]),
            "settled": judge.of_settled(truth, lives["settled"], weather.unlisted_slots),
            "webhook": judge.of_webhook(truth, bodies, cast.sender_kills),
        }
        controls = {
            each.name: judge.of_subscriber(truth, (row for life in each.printed() for row in life))
            for each in (cast.killed_control, cast.spared_control)
        }
        late = {row["position"] for life in lives["settled"] for row in life.rows if row["late"]}
        result = Result(
            len(truth),
            consumers,
            controls,
            cast.kills,
            cast.sender_kills,
            weather.played,
            len(late),
        )
        if refused := sum(request.status != 204 for request in requests):
            result.troubles.append(f"webhook: {refused} requests had a wrong signature")
        for each in cast.everyone:
            crashes = CRASH.findall(each.stderr.read_text())
            result.troubles += [f"{each.name}: {line}" for line in crashes[:3]]
        return result

    def _until(self, condition: Callable[[], T | None]) -> T:
        def checked() -> Any:
            self._cast.require_alive()
            return condition()

        found: T = until(checked, self._plan.patience_s, STEP_S)
        return found

    def _luck(self, purpose: str) -> random.Random:
        return random.Random(f"{purpose} {self._plan.seed}")
