"""A journal, a simulated node on loopback, and the real daemon between them."""

import json
import os
import shlex
import signal
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from click.testing import CliRunner

from reeflog import cli
from reeflog.base.eventlog import TERMINAL
from reeflog.journal import snapshot, status
from reeflog.journal.database import create, open_to_read
from reeflog.journal.reader import Reader, View
from reeflog.simnet import PROGRAM, Chain, Faults, Node, Server, Ticker, Traffic
from tests.support.waiting import until

REEFLOG = [sys.executable, "-m", "reeflog"]
QUICK = {"repair_every": 1, "seal_every": 1, "reorg_every": 1}


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.splitlines()]


def run(*args):
    """Run a command in this process, which is much quicker than `run_process`."""
    argv = ["reeflog", *map(str, args)]
    with CliRunner().isolation() as (out, err, _), mock.patch.object(sys, "argv", argv):
        try:
            cli.main()
        except SystemExit as stop:
            code = stop.code or 0
        sys.stdout.flush()
        sys.stderr.flush()
        return Ran(code, out.getvalue().decode(), err.getvalue().decode())


def run_process(*args, **options):
    done = subprocess.run([*REEFLOG, *map(str, args)], capture_output=True, text=True, **options)
    return Ran(done.returncode, done.stdout, done.stderr)


def toml(options, endpoints=()):
    def lines(table):
        return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())

    return lines(options) + "".join(f"[[endpoint]]\n{lines(each)}" for each in endpoints)


def read_event_log(path):
    """Each whole line as a dict of its fields, with its `name`."""
    lines = Path(path).read_text().split("\n")[:-1] if Path(path).exists() else []
    parsed = (shlex.split(line) if '"' in line else line.split(" ") for line in lines)
    return [dict((f.split("=", 1) for f in fields), name=name) for _, _, name, *fields in parsed]


def assert_each_task_ended_once(log):
    dispatched = Counter(line["id"] for line in log if line["name"] == "task.dispatched")
    assert dispatched
    assert Counter(line["id"] for line in log if line["name"] in TERMINAL) == dispatched
    assert set(dispatched.values()) == {1}


class Stack:
    """The chain stands still until a test advances it, or calls `tick`."""

    def __init__(self, directory, program=PROGRAM, faults=None, since_slot=None, **chain):
        self.directory = directory
        self.program = program
        self.db = str(directory / "reeflog.db")
        self.cleanup = ExitStack()
        self.chain = Chain(**{"finality_lag": 8, **chain})
        self.traffic = Traffic(programs=(program,))
        self.server = self.add_node(faults)
        self.node = self.server.node
        self.faults = self.node.faults
        self.rpc = self.server.rpc_url
        self.endpoints = [{"name": "primary", "rpc": self.rpc, "ws": self.server.ws_url}]
        self.daemon = None
        create(self.db, program, since_slot)

    def add_node(self, faults=None, chain=None):
        """Serve the chain again. The caller adds it to `endpoints`."""
        return self.cleanup.enter_context(Server(Node(chain or self.chain, faults or Faults())))

    def tick(self, traffic=None, per_slot=0, slot_s=0.05, **rates):
        """Let time pass, until the test ends."""
        ticker = Ticker(self.chain, traffic or self.traffic, slot_s, per_slot, **rates)
        return self.cleanup.enter_context(ticker)

    def land(self, count=1, notify=True, **made):
        """Put new transactions into one confirmed block."""
        with self.chain.lock:
            txs = [self.traffic.make(self.program, **made) for _ in range(count)]
            for tx in txs:
                self.chain.submit(tx, notify=notify)
            self.chain.advance()
        return txs

    # The daemon

    def settings(self, **options):
        path = self.directory / "reeflog.toml"
        path.write_text(toml({**QUICK, **options}, self.endpoints))
        return str(path)

    def start(self, *flags, wait=True, **options):
        """Options go into the settings file. It waits until a stream is delivering."""
        connected = len(self.log("stream.connected"))
        command = ["start", "--db", self.db, "--settings", self.settings(**options), *flags]
        with (self.directory / "daemon.err").open("ab") as err:
            self.daemon = self.spawn(*command, stdout=subprocess.PIPE, stderr=err)
        if wait:
            self.until(
                lambda: self.chain.advance() or len(self.log("stream.connected")) > connected
            )
        return self.daemon

    def spawn(self, *args, **options):
        process = subprocess.Popen([*REEFLOG, *map(str, args)], **options)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def stop(self):
        """Stop the daemon as an operator would, and return its report."""
        daemon, self.daemon = self.daemon, None
        daemon.terminate()
        out, _ = daemon.communicate()
        assert daemon.returncode == 0, self.stderr()
        return json.loads(out)

    def pids(self, role=""):
        """The launcher's live children."""
        pid = self.daemon.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        return [int(child) for child in children if f"service\0{role}" in command_line(child)]

    def kill(self, role):
        """SIGKILL one process of a role, and wait until the launcher has replaced it."""
        before = self.until(lambda: self.pids(role))
        os.kill(before[0], signal.SIGKILL)
        self.until(lambda: set(self.pids(role)) - set(before))

    # What it did

    def run(self, *args):
        """A command on this journal. One that calls a node needs `--rpc` or `--settings`."""
        return run(*args, "--db", self.db)

    def status(self):
        with closing(open_to_read(self.db)) as db:
            return status.report(db)

    def snapshot(self):
        with closing(open_to_read(self.db)) as db:
            return snapshot.read(db)

    def rows(self, channel="events", **view):
        rows, after = [], None
        with Reader(self.db) as reader:
            while (page := reader.read(channel, after, 1000, View(**view))).cursor != page.after:
                rows += [json.loads(row.json) for row in page.rows]
                after = page.cursor
        return rows

    def log(self, name=None):
        lines = read_event_log(f"{self.db}.events.log")
        return [line for line in lines if name in (None, line["name"])]

    def stderr(self):
        path = self.directory / "daemon.err"
        return path.read_text() if path.exists() else ""

    def until(self, condition):
        def explain():
            log = "\n".join(map(str, self.log()[-15:]))
            return f"{self.status()}\n{self.stderr()[-3000:]}\n{log}"

        def checked():
            assert self.daemon is None or self.daemon.poll() is None, explain()
            return condition()

        return until(checked, explain)

    def settle(self):
        """Finalize everything so far, and wait until the journal has proven it."""
        slot = self.chain.slot
        self.chain.finalize()
        self.until(
            lambda: self.chain.advance() or (self.status()["complete_through_slot"] or 0) >= slot
        )

    def truth(self, *addresses):
        since = self.status()["origin_slot"]
        return self.chain.truth(*(addresses or [self.program]), since_slot=since)

    def assert_matches_chain(self):
        """After `settle`, with no traffic since."""
        truth = [(tx.signature, tx.slot, tx.err, tx.logs) for tx in self.truth()]

        def facts(rows):
            return [
                (row["signature"], row["slot"], json.loads(row["err"] or "null"), row["logs"])
                for row in rows
            ]

        events = self.rows()
        standing = [row for row in events if row["seal"] != "reverted"]
        assert sorted(facts(standing), key=str) == sorted(truth, key=str)
        assert facts(self.rows("settled")) == truth
        assert [row["seq"] for row in events] == list(range(1, len(events) + 1))
        assert not self.log("loop.crashed")
        assert "Traceback" not in self.stderr()


def command_line(pid):
    """Empty for a process that is gone, or a zombie."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""
