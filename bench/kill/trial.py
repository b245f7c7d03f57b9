"""reeflog and its consumers in one world: random kills and faults, a calm, and the verdicts."""

import json
import random
import re
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from pathlib import Path
from typing import Any, TypeVar

import psycopg
from psycopg.rows import dict_row

from bench import measure
from bench.kill import judge
from bench.kill.judge import Row
from bench.kill.processes import API_TOKEN, RESTARTS, Cast
from bench.kill.result import Result
from bench.kill.sabotage import SABOTAGES, copy_source
from bench.kill.world import Storm, World, rounds
from reeflog.journal import database, status
from reeflog.journal.proof import balances, breaks
from reeflog.journal.webhooks import deliveries
from reeflog.messages.wire import Role
from tests.support.postgres import Postgres
from tests.support.receiver import Receiver
from tests.support.stack import toml

STEP_S = 0.05
KILL_EVERY_S = (0.2, 2.2)
LULL_S = 15  # At most, for the proof to reach the tip that was known at the last restart.
SETTINGS = {
    **dict.fromkeys(("repair_every", "seal_every", "reorg_every", "webhook_every"), 1),
    "reorg_lookback": 3000,
    "stall_seconds": 2,
    "timeout_seconds": 2,
    "accounts": True,
    "api_read_tokens": [API_TOKEN],
}
CRASH = re.compile(r"^.*(?:Traceback|loop\.crashed|ended \((?!Killed)).*$", re.MULTILINE)

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    seconds: float
    seed: int
    rate: float  # Transactions a second.
    sabotages: Sequence[str] = ()
    patience_s: float = 900
    # A journal that was rate-limited speeds up again over minutes. A new one does so at once.
    kill_journal_last: bool = False


class Trial(ExitStack):
    """Everything runs inside its `with` block. Without `postgres` there is no sink."""

    def __init__(
        self, plan: Plan, directory: Path, world: World, postgres: Postgres | None
    ) -> None:
        super().__init__()
        copy_source(directory, [SABOTAGES[name] for name in plan.sabotages])
        self._plan, self._world = plan, world
        self._faults: Counter[str] = Counter()
        self._proven: Counter[str] = Counter()  # Slots, by audit.
        self._hook = self.enter_context(Receiver(directory)).hook()

        db = str(directory / "reeflog.db")
        database.create(db, world.program, world.origin_slot)
        adding = [*measure.REEFLOG, "address", "add", "--db", db, "--wallet", *world.wallets]
        subprocess.run(adding, check=True, stdout=subprocess.DEVNULL)
        self._db = self.enter_context(closing(database.open_to_read(db)))

        webhooks, settings = directory / "webhooks.json", directory / "reeflog.toml"
        # A request that timed out would be repeated, with no kill to account for it.
        webhooks.write_text(json.dumps({"targets": [self._hook.target(timeout_ms=60_000)]}))
        api = self._reserve_address()
        options = SETTINGS | {"webhook_config": str(webhooks), "api_listen": api}
        settings.write_text(toml(options, world.endpoints))
        subscription = world.endpoints[0]["ws"], world.program
        self.cast = self.enter_context(Cast(directory, db, settings, api, subscription, postgres))

    def rage(self) -> None:
        """It goes on past its time until every victim and every fault has had a turn."""
        cast, storm = self.cast, Storm(self._world.faults(self.watermark), self._plan.seed)
        self._faults = storm.played
        luck = random.Random(f"kills {self._plan.seed}")
        victims, ends_at = rounds(cast.victims, luck), time.monotonic() + self._plan.seconds
        unkilled, owed_through, mark = set(cast.victims), 0, self.watermark()

        def pass_time(seconds: float, worsens: bool, unless: Callable[[], object] = bool) -> None:
            nonlocal mark
            until = time.monotonic() + seconds
            while (now := time.monotonic()) < until and not unless():
                cast.require_alive()
                storm.step(now, worsens)
                self._proven[cast.daemon.audit] += max((reached := self.watermark()) - mark, 0)
                mark = max(mark, reached)
                time.sleep(STEP_S)

        self._world.start_traffic(self._plan.rate)
        while time.monotonic() < ends_at or unkilled or storm.unplayed:
            victim = next(victims)
            pass_time(luck.uniform(*KILL_EVERY_S), True)
            if victim in RESTARTS:  # Or a slow machine would prove nothing until the calm.
                pass_time(LULL_S, False, lambda slot=owed_through: self.watermark() >= slot)
                owed_through = self._db.fact("finalized_slot") or 0
            pass_time(self._plan.patience_s, True, partial(cast.kill, victim))
            unkilled.discard(victim)
        pass_time(inf, False, lambda: not storm.spells)
        if self._plan.kill_journal_last:
            self.kill(Role.JOURNAL)

    def settle(self) -> Result:
        calm_since = time.monotonic()
        last_slot = self._world.stop_traffic()

        def judged_at_rest() -> Result | None:
            before = self._heads()
            if self.owed(last_slot):
                return None
            result = self._judge()
            return result if self._heads() == before else None

        try:
            result = self.until(judged_at_rest)
        except TimeoutError:
            result = self._judge()
            result.troubles.append(f"it never settled; still owed: {self.owed(last_slot)}")
        result.calm_s = time.monotonic() - calm_since
        return result

    def rest(self) -> None:
        """Wait until all that has happened is proven and delivered."""
        last_slot = self._world.stop_traffic()
        self.until(lambda: self.owed(last_slot).keys() <= {"second listings"})

    def kill(self, victim: str) -> None:
        self.until(lambda: self.cast.kill(victim))

    def use_audit(self, audit: str) -> None:
        """It first waits for the second listings, or the block audit would read their slots."""
        if self.cast.daemon.audit != audit:
            last_slot = self._world.stop_traffic()
            self.until(lambda: not self.owed(last_slot))
            self.kill("launcher")
            self.rest()

    def state(self) -> status.Status:
        return status.read(self._db)

    def watermark(self) -> int:
        return self._db.fact("complete_through_slot") or 0

    def owed(self, last_slot: int) -> dict[str, int]:
        """What reeflog itself says is left. This decides when to judge, and nothing else."""
        db, cast = self._db, self.cast
        with db:
            counts, hooks = status.counts(db), deliveries.overview(db)
            seq, position, reorg_id = self._heads()
            relistings = "SELECT count(*) FROM relistings WHERE first_slot <= ?"
            owed = {
                "slots": max(last_slot - self.watermark(), 0),
                "second listings": db.value(relistings, last_slot),
                "breaks": len(breaks.oldest(db, (*breaks.WAITING, "listing"), 1)),
                "balances": balances.is_behind(db),
            }
        owed |= {
            key: counts[key]
            for key in ("unsealed", "suspects", "payload_pending", "accounts_missing")
        }
        owed |= {
            "tail": seq - cast.tails["tail"].cursors[0],
            "reorg tail": reorg_id - cast.tails["reorg tail"].cursors[0],
            "settled": cast.tails["settled"].cursors != [position, reorg_id],
            "webhook": sum(hook.pending_events + hook.pending_retractions for hook in hooks),
        }
        if not any(count for name, count in owed.items() if name != "second listings"):
            caught_up = {"cursor": seq, "reorg_cursor": reorg_id, "proven": True}
            owed["api"] = not cast.api_client.cursor.endswith(f".{seq}.{reorg_id}")
            owed["sink"] = bool(cast.postgres) and [caught_up] != self._select(
                f"cursor, reorg_cursor, complete_through_slot >= {last_slot} AS proven", "progress"
            )
        return {name: count for name, count in owed.items() if count}

    def until(self, condition: Callable[[], T | None]) -> T:
        def checked() -> Any:
            self.cast.require_alive()
            return condition()

        checked.__qualname__ = condition.__qualname__
        found: T = measure.until(checked, self._plan.patience_s, 2 * STEP_S)
        return found

    def _heads(self) -> list[int]:
        return [self._db.counter(name) for name in ("seq", "position", "reorg_id")]

    def _select(self, columns: str, table: str) -> list[Row]:
        """No rows until the sink has made its tables."""
        assert self.cast.postgres
        with (
            suppress(psycopg.errors.UndefinedTable),
            psycopg.connect(self.cast.postgres.url(), row_factory=dict_row) as connection,
        ):
            return connection.execute(f"SELECT {columns} FROM reeflog.{table}").fetchall()
        return []

    def _judge(self) -> Result:
        cast, truth = self.cast, self._world.truth()
        events, settled = cast.tails["tail"].lives(), cast.tails["settled"].lives()
        requests = self._hook.requests()
        consumers = {
            "tail": judge.of_tail(truth, events, cast.tails["reorg tail"].lives()),
            "settled": judge.of_settled(truth, settled, cast.tails["settled"].lives(True)),
            "webhook": judge.of_webhook(truth, [each.body for each in requests], cast.sender_kills),
            "API": judge.of_api(truth, cast.api_client.changes()),
        }
        if cast.postgres:
            consumers["sink"] = judge.of_sink(
                truth,
                self._select("signature, slot, err::text", "transactions"),
                self._select("address, mint, delta", "entries"),
            )
        controls = {
            each.name: judge.of_subscriber(truth, (row for life in each.printed() for row in life))
            for each in (cast.killed_control, cast.spared_control)
        }
        sources = {row["seq"]: row["source"] for life in events for row in life.rows}
        result = Result(
            consumers,
            controls if self._faults else {},
            on_chain=len(truth.logs),
            undone=len(truth.undone),
            late=len({row["position"] for life in settled for row in life.rows if row["late"]}),
            sources=Counter(sources.values()),
            proven=self._proven,
            kills=cast.kills,
            sender_kills=cast.sender_kills,
            faults=self._faults,
        )
        if refused := sum(request.status != 204 for request in requests):
            result.troubles.append(f"webhook: {refused} requests had a wrong signature")
        for each in cast.everyone:
            crashes = CRASH.findall(each.stderr.read_text())
            result.troubles += [f"{each.name}: {line}" for line in crashes[:3]]
        return result

    def _reserve_address(self) -> str:
        """The port stays bound, so that no connection takes it while the API is down."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return "{}:{}".format(*holder.getsockname())
