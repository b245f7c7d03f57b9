"""Recorded events as the ingestor packs them, and the journal process that takes them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import count, islice
from pathlib import Path

from bench.measure import PROGRAM, REEFLOG, Run, spawned, until
from bench.node import simulated
from reeflog.journal.database import create
from reeflog.journal.locks import daemon_lock
from reeflog.journal.writer import Writer
from reeflog.messages.ingest import Notified, TxRecord
from reeflog.messages.probe import Probed
from reeflog.messages.wire import Ack, Submit
from reeflog.pipeline import records
from reeflog.pipeline.ingest.outbox import BATCH_EVENTS_MAX, EVENTS_IN_FLIGHT
from reeflog.runtime.sockets import JOURNAL, Sockets

FIRST_SLOT = 1000
SLOT_EVENTS = 200
ANSWER_LIMIT_S = 60

Batch = list[TxRecord]


class Events:
    """Each is new, and no older than the last."""

    def __init__(self, run: Run, after_slot: int = FIRST_SLOT) -> None:
        self._copies = (
            records.of_notification(
                tx.signature, after_slot + 1 + number // SLOT_EVENTS, tx.err, tx.logs, (PROGRAM,)
            )
            for number, tx in zip(count(), iter(run.replay().next, None))
        )

    def batches(self, events: int) -> list[Batch]:
        size = BATCH_EVENTS_MAX
        return [list(islice(self._copies, size)) for _ in range(events // size)]


def make_journal(path: Path, batches: Sequence[Batch] = ()) -> None:
    """A journal that has its origin, and these events."""
    create(str(path), PROGRAM)
    with closing(Writer(str(path))) as writer:
        writer.commit([[Probed(FIRST_SLOT, None)]], now_ms())
        for batch in batches:
            writer.commit([[Notified("bench", "ws", batch)]], now_ms())


def now_ms() -> int:
    return time.time_ns() // 10**6


@contextmanager
def journal_process(run: Run, path: Path) -> Iterator[Sockets]:
    """The journal service without workers, and an inbox from which it has been heard to answer."""
    with (
        simulated(run) as node,
        spawned(*REEFLOG, "service", "journal", "--db", path, "--rpc", node.endpoint()["rpc"]),
        Sockets(str(path), "bench") as mail,
    ):
        until(daemon_lock(str(path)).is_held)
        append_rate(mail, [[]])
        yield mail


def append_rate(mail: Sockets, batches: Sequence[Batch]) -> float:
    """Rows a second, to the last acknowledgement, with as many batches out as an ingestor has."""
    started = time.monotonic()
    sent = acknowledged = appended = 0
    while acknowledged < len(batches):
        while sent < min(acknowledged + EVENTS_IN_FLIGHT // BATCH_EVENTS_MAX, len(batches)):
            mail.send(JOURNAL, Submit(mail.name, sent, [Notified("bench", "ws", batches[sent])]))
            sent += 1
        answers = mail.receive(ANSWER_LIMIT_S)
        assert answers and all(isinstance(answer, Ack) for answer in answers), answers
        acknowledged += len(answers)
        appended += sum(answer.tally.get("appended", 0) for answer in answers)
    assert appended == sum(map(len, batches))
    return appended / (time.monotonic() - started)
