import re

from hypothesis import given, settings
from hypothesis import strategies as st

from reeflog.base.eventlog import emit, off_event, on_event
from reeflog.base.text import escape
from reeflog.runtime import logfile
from reeflog.runtime.drain import DrainCounter

LINE = r'\d{4}-\d\d-\d\dT[\d:.]+Z \[event\] stream\.failed detail=([^ "]+|"([^"\\]|\\.)*") n=1'


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text() | st.sampled_from(['" n=2', "a\n2026 [event] daemon.stopped", "\u2028\x1b[2J"]))
def test_outside_text_cannot_forge_a_line_or_a_field(text):
    line = logfile.format_line("stream.failed", {"detail": text, "absent": None, "n": 1})
    assert re.fullmatch(LINE, line)
    assert line.isascii() and line.isprintable()
    assert escape(text).replace("\t", "").isprintable()


def test_the_file_is_rotated_by_size_and_loses_no_line(tmp_path, monkeypatch):
    monkeypatch.setattr(logfile, "ROTATE_AT_BYTES", 1000)
    with logfile.writing_to(str(tmp_path / "log")):
        for number in range(50):
            emit("task.enqueued", id=number)
    files = sorted(tmp_path.iterdir(), reverse=True)
    assert len(files) > 2
    assert re.findall(r"id=(\d+)", "".join(f.read_text() for f in files)) == list(
        map(str, range(50))
    )


def test_the_drain_counter_only_observes():
    counter = DrainCounter()
    on_event(counter)
    try:
        for name in ("dispatched", "dispatched", "dispatched", "enqueued", "failed", "skipped"):
            emit(f"task.{name}")
        assert counter.in_flight == 1
        emit("daemon.started")
    finally:
        off_event(counter)
    emit("task.dispatched")
    assert counter.in_flight == 0
