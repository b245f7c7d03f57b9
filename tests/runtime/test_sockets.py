import pytest

from reeflog.base.eventlog import off_event, on_event
from reeflog.messages.wire import Heartbeat, Permit, Role
from reeflog.runtime import sockets
from reeflog.runtime.sockets import JOURNAL, Sockets
from tests.support.waiting import until


@pytest.fixture
def dropped(monkeypatch):
    monkeypatch.setattr(sockets, "QUEUE_MESSAGES_MAX", 2)
    monkeypatch.setattr(sockets, "LINGER_MS", 0)
    lines = []

    def observe(name, fields):
        lines.append((name, fields["process"], fields["count"]))

    on_event(observe)
    yield lines
    off_event(observe)


def test_messages_that_find_a_full_queue_are_counted_in_the_event_log(tmp_path, dropped):
    db = str(tmp_path / "db")
    beat = Heartbeat("sealer-1", Role.SEALER)
    with Sockets(db, beat.sender) as worker:
        for _ in range(5):
            worker.send(JOURNAL, beat)
        with Sockets(db, JOURNAL) as journal:
            for number in range(6):
                journal.send("nobody", Permit(number))
            until(lambda: journal.receive(0.05))
            worker.disconnect(JOURNAL)
            worker.send(JOURNAL, beat)
            until(lambda: journal.receive(0.05) and len(dropped) == 2)
    assert dropped == [("message.dropped", JOURNAL, 4), ("message.dropped", "sealer-1", 3)]
