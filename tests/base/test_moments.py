import pytest

from reeflog.base.moments import Slot, Time, parse

DECEMBER = 1_796_083_200  # 2026-12-01T00:00:00Z
NOW = DECEMBER + 0.25


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2026-12-01", Time(DECEMBER)),
        (" 2026-12-01\r\n", Time(DECEMBER)),
        ("2026-12-01t09:30", Time(DECEMBER + 34_200)),
        ("2026-12-01 09:30:00z", Time(DECEMBER + 34_200)),
        ("2026-12-01T02:00+02:00", Time(DECEMBER)),
        ("2026-12-01T00:00:00.001Z", Time(DECEMBER + 1)),
        ("2h", Time(DECEMBER + 1 - 7200)),
        ("7d", Time(DECEMBER + 1 - 7 * 86400)),
        ("999999999d", Time(0)),
        ("0", Slot(0)),
        ("380000000", Slot(380_000_000)),
        ("20261301", Slot(20_261_301)),
        ("slot:20261201", Slot(20_261_201)),
    ],
)
def test_a_moment_is_a_time_or_a_slot(text, moment):
    assert parse(text, NOW) == moment


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("01/02/2026", "is ambiguous"),
        ("1.2.26", "is ambiguous"),
        ("01-02-2026 09:30", "is ambiguous"),
        ("20261201", "write 2026-12-01 or slot:20261201"),
        ("2026-02-30", "is not a time"),
        ("2026-12", "is not a time"),
        ("3M", "is not a time"),
        ("-5", "is not a time"),
        ("9" * 19, "or a slot"),
        ("yesterday", "or a slot"),
    ],
)
def test_what_is_unclear_is_refused(text, words):
    with pytest.raises(ValueError, match=words):
        parse(text, NOW)


def test_a_moment_reads_as_it_could_be_typed():
    assert (str(Time(DECEMBER)), str(Slot(7))) == ("2026-12-01T00:00:00Z", "slot 7")
