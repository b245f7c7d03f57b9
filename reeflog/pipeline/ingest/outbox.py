"""Events on their way to the journal. Each batch is kept until it is acknowledged."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from reeflog.messages.ingest import Notified, Stream, TxRecord
from reeflog.messages.wire import Submit

BUFFER_MAX_BYTES = 48 * 2**20
COPY_OVERHEAD_BYTES = 400
BATCH_EVENTS_MAX = 1000
# Past either, the next batch fills while these await their commit, so batches grow with the load.
BATCHES_IN_FLIGHT = 32
EVENTS_IN_FLIGHT = 2 * BATCH_EVENTS_MAX
RESEND_AFTER_S = 2.0


@dataclass
class _Batch:
    notified: Notified
    size: int = 0
    sent_at: float = 0


class Outbox:
    def __init__(self, sender: str, send: Callable[[Submit], None]) -> None:
        self._sender = sender
        self._send = send
        self._numbers = count(1)
        self._filling: dict[str, _Batch] = {}
        self._queued: deque[_Batch] = deque()
        self._unacknowledged: dict[int, _Batch] = {}
        self._size = 0

    @property
    def is_acknowledged(self) -> bool:
        return not self._unacknowledged

    def add(self, source: Stream, record: TxRecord) -> bool:
        """False if there is no room. The event is dropped, and the audit will recover it."""
        if self._size >= BUFFER_MAX_BYTES:
            return False
        batch = self._filling.get(source.name)
        if batch is None or len(batch.notified.records) >= BATCH_EVENTS_MAX:
            batch = self._filling[source.name] = _Batch(Notified(source.name, source.transport, []))
            self._queued.append(batch)
        size = COPY_OVERHEAD_BYTES + len(record.logs or b"") + len(record.envelope or b"")
        batch.notified.records.append(record)
        batch.size += size
        self._size += size
        return True

    def flush(self, now: float, everything: bool = False) -> None:
        while self._queued and (everything or self._may_send()):
            batch = self._queued.popleft()
            if self._filling.get(batch.notified.stream) is batch:
                del self._filling[batch.notified.stream]
            number = next(self._numbers)
            self._unacknowledged[number] = batch
            self._transmit(number, now)

    def acknowledge(self, number: int) -> None:
        if batch := self._unacknowledged.pop(number, None):
            self._size -= batch.size

    def resend(self, now: float, at_once: bool) -> None:
        """Call only when the journal has just spoken, lest copies pile up in the socket's queue."""
        for number, batch in self._unacknowledged.items():
            if at_once or now - batch.sent_at >= RESEND_AFTER_S:
                self._transmit(number, now)

    def _may_send(self) -> bool:
        sizes = [len(batch.notified.records) for batch in self._unacknowledged.values()]
        return len(sizes) < BATCHES_IN_FLIGHT and sum(sizes) < EVENTS_IN_FLIGHT

    def _transmit(self, number: int, now: float) -> None:
        batch = self._unacknowledged[number]
        batch.sent_at = now
        self._send(Submit(self._sender, number, [batch.notified]))
