"""`top`."""

import os
import select
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.live import Live

from reeflog.base.clock import Cadence, Clock
from reeflog.base.errors import Refused
from reeflog.base.signals import Signals
from reeflog.cli.flags import pass_reader
from reeflog.journal.reader import Reader
from reeflog.ops.dashboard import History, draw
from reeflog.ops.facts import gather
from reeflog.ops.health import judge

LOOK_S = 0.2  # Often, so that a sample is taken soon after the snapshot that it goes with.
DRAW_EVERY_S = 0.5


@click.command()
@pass_reader
def top(reader: Reader) -> None:
    """Watch rates, the proof, workers, endpoints and targets. It only reads; q quits."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refused("top needs a terminal; in a script, use `reeflog status` or `health`")
    console, clock, history, signals = Console(), Clock(), History(), Signals()
    drawing = Cadence(clock, DRAW_EVERY_S)
    with _single_keys(), Live(console=console, screen=True, auto_refresh=False) as screen:
        while not (signals.stopping or signals.take_hangup()):
            facts = gather(reader.db, clock.wall_ms())
            history.add(facts)
            if drawing.fires():
                screen.update(draw(facts, judge(facts), history, *console.size), refresh=True)
            if _asks_to_quit(LOOK_S):
                break


@contextmanager
def _single_keys() -> Iterator[None]:
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _asks_to_quit(wait_s: float) -> bool:
    ready, _, _ = select.select([sys.stdin], [], [], wait_s)
    return bool(ready) and os.read(sys.stdin.fileno(), 1) in (b"q", b"Q", b"")
