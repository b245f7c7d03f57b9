"""The journal process without its socket: messages in; one commit, then events and messages out."""

import secrets
from collections import Counter, deque
from collections.abc import Callable, Sequence
from enum import Enum, auto

from reeflog.base.clock import Backoff, Clock
from reeflog.base.errors import Refused, StorageError
from reeflog.base.eventlog import emit, off_event, on_event
from reeflog.base.settings import Settings
from reeflog.journal import status
from reeflog.journal.writer import Writer
from reeflog.messages import wire
from reeflog.messages.audit import Listed
from reeflog.messages.base import RetryNow
from reeflog.messages.ingest import Notified, Subscriptions
from reeflog.messages.wire import Outcome, Result, Role
from reeflog.runtime.dispatch import Dispatcher, Send, Sent
from reeflog.runtime.drain import DrainCounter
from reeflog.runtime.endpoints import Endpoints
from reeflog.runtime.monitor import Monitor
from reeflog.runtime.planner import Context, Planner, failed
from reeflog.runtime.schedule import Scheduler
from reeflog.runtime.staging import Staged, stage
from reeflog.runtime.streams import Streams
from reeflog.solana.failures import Failure

IDLE_S = 0.2
LOOK_S = 0.01
CLOCK_STEP_S = 5
LAST_TASKS_S = 2.0  # The end of the drain limit is kept for the tasks of the last round.
FLOOD_EVENTS = 250  # In one step.
POSTED_KEPT = 100  # While the disk is full.


class Phase(Enum):
    RUNNING = auto()
    LAST_ROUND = auto()
    DRAINING = auto()


def _makes_work(message: wire.Message) -> bool:
    return not isinstance(message, wire.Submit) or any(each.makes_work for each in message.results)


def _events_in(submits: list[wire.Submit]) -> int:
    results = (each for submit in submits for each in submit.results)
    return sum(len(each.records) for each in results if isinstance(each, Notified))


class Engine:
    def __init__(
        self,
        writer: Writer,
        settings: Settings,
        make_planners: Callable[[Context], Sequence[Planner]],
        send: Send,
        forget: Callable[[str], None],
        clock: Clock,
    ) -> None:
        epoch = secrets.token_hex(4)
        endpoints = Endpoints(settings.endpoints, clock)
        self.context = Context(settings, writer.db, clock, endpoints, writer.pending)
        self.dispatcher = Dispatcher(epoch, send, clock, settings.timeout_seconds)
        self.scheduler = Scheduler(self.context, make_planners(self.context), self.dispatcher, send)
        self.streams = Streams(self.context, epoch, writer.listeners)
        self.counter = DrainCounter()
        self.phase = Phase.RUNNING
        self._roles = {
            Role.INGESTOR,
            *(planner.role for planner in self.scheduler.planners if planner.role),
        }
        self._monitor = Monitor(self.context, self.dispatcher, self.streams, self._roles)
        self._writer = writer
        self._send = send
        self._forget = forget
        self._clock = clock
        self._disk = Backoff()
        self.staged: deque[Staged] = deque()
        self._told: Subscriptions | None = None
        self._look_at = float("-inf")
        self._clock_offset_s = float("inf")
        self._deadline = self._round_ends_at = float("inf")
        on_event(self.counter)
        emit("daemon.started", epoch=epoch, program=writer.db.fact("program"))

    def step(self, messages: Sequence[wire.Message]) -> None:
        revision = self.context.revision
        self.dispatcher.advance()
        self._notice_clock_step()
        finished, submits = self._sort(messages)
        if finished or submits:
            self._commit(finished, submits)
        # A short step keeps new events quick. Under a flood it grows, or the proof would starve.
        events = _events_in(submits)
        self._commit_owed(rows_at_least=2 * events if events >= FLOOD_EVENTS else 0)
        is_busy = messages or self.staged or self._writer.has_more_to_settle
        has_news = revision != self.context.revision or any(map(_makes_work, messages))
        if is_busy and not has_news and self._clock.now() < self._look_at:
            return
        self._look_at = self._clock.now() + LOOK_S
        self._expire()
        if refusal := self.context.endpoints.refusal():
            raise Refused(refusal)
        self.streams.tick()
        if self._told is None or revision != self.context.revision:
            self._instruct_ingestor()
        self.scheduler.run(self.phase is not Phase.DRAINING and self._disk.strikes == 0)
        if self.phase is Phase.LAST_ROUND and self._round_is_over():
            self.phase = Phase.DRAINING

    def idle_s(self) -> float:
        """How long the loop may wait for a message before the next step."""
        owed = self.context.post or self._writer.has_more_to_settle
        if self.staged or (owed and self._disk.strikes == 0):
            return 0
        frees_at = self.context.endpoints.budget_frees_at
        return IDLE_S if frees_at is None else min(max(frees_at - self._clock.now(), 0.002), IDLE_S)

    def stop(self, limit_s: float, last_round: bool = False) -> None:
        now = self._clock.now()
        self._deadline = min(self._deadline, now + limit_s)
        self._told = None
        if last_round and self.phase is Phase.RUNNING:
            self.phase, self.context.last_round = Phase.LAST_ROUND, True
            self._round_ends_at = self._deadline - min(LAST_TASKS_S, limit_s / 2)
            for planner in self.scheduler.planners:
                planner.hurry()
        elif not last_round:
            self.phase = Phase.DRAINING

    @property
    def drained(self) -> bool:
        return self.counter.in_flight == 0 and (self.streams.flushed or not self.streams.ingestor)

    @property
    def finished(self) -> bool:
        return (self.phase is Phase.DRAINING and self.drained) or self._clock.now() > self._deadline

    def close(self) -> None:
        drained, in_flight = self.drained, self.counter.in_flight
        for token in list(self.dispatcher.sent):
            self._abandon(self.dispatcher.take(token), "shutdown")
        while self.staged:
            self._abandon(self.staged.popleft().sent, "shutdown")
        self.context.post.append(self._monitor.note(running=False))
        self._disk.until = float("-inf")
        self._commit([], [])
        emit("daemon.stopped", drained=drained, in_flight=in_flight)
        off_event(self.counter)

    def _sort(
        self, messages: Sequence[wire.Message]
    ) -> tuple[list[tuple[Sent, wire.TaskDone]], list[wire.Submit]]:
        finished, submits = [], []
        for message in messages:
            match message:
                case wire.Submit():
                    submits.append(message)
                case wire.TaskDone():
                    sent = self.dispatcher.take(message.token)
                    self.context.counts.update(status.call_counters(message.calls))
                    if message.crash:
                        message.crash.announce(sent.worker.name if sent else "worker")
                    if sent and (staged := stage(sent, message)):
                        self.staged.append(staged)
                    elif sent:
                        finished.append((sent, message))
                case wire.Heartbeat():
                    self.dispatcher.hear(message)
                    if message.role is Role.INGESTOR:
                        self.streams.hear(message)
                        self._told = None
                case wire.AskPermit():
                    self.scheduler.ask(message)
                case wire.AskEndpoints():
                    endpoints = self.context.settings.endpoints
                    self._send(message.sender, wire.Configured(message.number, endpoints))
                case wire.Goodbye():
                    self._part_with(message.sender, "left")
        return finished, submits

    def _commit(
        self,
        finished: list[tuple[Sent, wire.TaskDone]],
        submits: list[wire.Submit],
        earlier: Counter[str] | None = None,
    ) -> None:
        context = self.context
        if self._monitor.cadence.fires() and self._disk.strikes == 0:
            context.post.append(self._monitor.note(running=True))
        owed = context.post or self._writer.has_more_to_settle or self._disk.strikes
        if not (finished or submits or (owed and self._clock.now() >= self._disk.until)):
            return
        if self._disk.strikes:  # Only a write can show that there is room again.
            context.post[POSTED_KEPT:] = []
            context.counts["storage_retries"] += 1
        groups: list[Sequence[Result]] = [
            *([found] if (found := done.outcome.result) else [] for _, done in finished),
            *(submit.results for submit in submits),
            context.post,
        ]
        try:
            tallies = self._writer.commit(groups, self._clock.wall_ms())
        except StorageError as error:
            self._refuse_all(finished, submits, str(error))
            return
        if self._disk.strikes:
            self._disk = Backoff()
            emit("journal.writable")
        applied = (each for group in groups for each in group)
        if finished or any(each.changes_debts for each in applied):
            context.revision += 1
        context.post.clear()
        for submit, tally in zip(submits, tallies[len(finished) :], strict=False):
            self._send(submit.sender, wire.Ack(submit.number, tally))
        for (sent, done), tally in zip(finished, tallies, strict=False):
            self._end(sent, done, tally + earlier if earlier else tally)

    def _commit_owed(self, rows_at_least: int) -> None:
        if not self.staged or (self._writer.has_more_to_settle and self._disk.strikes == 0):
            self._commit([], [])
            return
        first = self.staged[0]
        if not first.left:
            self.staged.popleft()
            self._commit([(first.sent, first.done)], [], first.tally)
            return
        try:
            chunk = first.take(rows_at_least)
            first.tally += self._writer.commit([[chunk]], self._clock.wall_ms())[0]
        except StorageError as error:
            self._refuse_all([(each.sent, each.done) for each in self.staged], [], str(error))
            self.staged.clear()

    def _refuse_all(
        self, finished: list[tuple[Sent, wire.TaskDone]], submits: list[wire.Submit], error: str
    ) -> None:
        if self._disk.strikes == 0:
            emit("journal.unwritable", error=error)
        self._disk.strikes = min(self._disk.strikes, 2)  # Room is worth asking about every second.
        self._disk.strike(self._clock.now())
        for submit in submits:
            self._send(submit.sender, wire.Nack(submit.number, error))
        for sent, _ in finished:
            self._abandon(sent, "storage_error")

    def _end(self, sent: Sent, done: wire.TaskDone, tally: Counter[str]) -> None:
        planned, outcome = sent.planned, done.outcome
        ending = sent.planner.ending(planned, outcome, tally)
        emit(ending.name, task=planned.task.kind, id=sent.token, **ending.fields)
        for node in planned.nodes:
            calls = done.calls.get(node.name, {})
            node.settle(
                planned.task.cost(), calls, outcome.failure, sent.sent_at, self._clock.now()
            )
        if isinstance(outcome.result, Listed):
            self.streams.note_listing(outcome.result)
        sent.planner.closed(planned, outcome)

    def _abandon(self, sent: Sent | None, reason: str) -> None:
        """End a task whose result will never be applied. Its debt is still there to be found."""
        if sent:
            failure = Failure(reason)
            emit(
                "task.failed", task=sent.planned.task.kind, id=sent.token, **failed(failure).fields
            )
            sent.planner.closed(sent.planned, Outcome(failure=failure))

    def _notice_clock_step(self) -> None:
        """Retry times are by the wall clock, which may have been fast in this run or the last."""
        offset_s = self._clock.wall_ms() / 1000 - self._clock.now()
        if offset_s < self._clock_offset_s - CLOCK_STEP_S:
            self.context.post.append(RetryNow())
        self._clock_offset_s = offset_s

    def _expire(self) -> None:
        for worker in self.dispatcher.silent():
            self._part_with(worker.name, "lost")
        for sent in self.dispatcher.take_overdue():
            self._abandon(sent, "timeout")

    def _part_with(self, name: str, how: str) -> None:
        if name in self.dispatcher.workers:
            emit(f"worker.{how}", worker=name, role=self.dispatcher.workers[name].role)
            for sent in self.dispatcher.remove(name):
                self._abandon(sent, f"worker_{how}")
            self.streams.lose(name, f"ingestor_{how}")
        self._forget(name)

    def _instruct_ingestor(self) -> None:
        if self.streams.ingestor:
            subscriptions = self.streams.subscriptions(draining=self.phase is not Phase.RUNNING)
            if subscriptions != self._told:
                self._send(self.streams.ingestor, subscriptions)
            self._told = subscriptions

    def _round_is_over(self) -> bool:
        present = {worker.role for worker in self.dispatcher.workers.values()}
        if self.context.settings.hydrators == 0:
            present.add(Role.HYDRATOR)  # None is coming.
        waiting = self.context.endpoints.budget_frees_at is not None or self._roles - present
        return (self.drained and not waiting) or self._clock.now() > self._round_ends_at
