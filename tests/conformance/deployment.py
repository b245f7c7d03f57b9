"""reeflog as a user runs it: the daemon, three following tails and two webhook targets."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from tests.conformance.validator import WAIT_S
from tests.support.receiver import id_of
from tests.support.stack import QUICK, REEFLOG, command_line, read_event_log, run, toml
from tests.support.waiting import until

TAILS = {"events": ["tail"], "settled": ["tail", "--settled"], "reorgs": ["reorg", "tail"]}

_parsed = cache(json.loads)  # Waiting reads the same rows again and again.


class Deployment(ExitStack):
    """`node` is the validator, or a proxy. Options go into the settings file."""

    def __init__(self, directory, receiver, node, address, *init_flags, **options):
        super().__init__()
        self.directory = directory
        self.db = str(directory / "reeflog.db")
        self.daemon = None
        self.kills = 0
        self.hooks = {"events": receiver.hook(), "settled": receiver.hook()}
        targets = [
            self.hooks["events"].target(batch=100),
            self.hooks["settled"].target(batch=100, settled=True, with_accounts=True),
        ]
        hooks = directory / "hooks.json"
        hooks.write_text(json.dumps({"targets": targets}))
        options = {**QUICK, "accounts": True, "webhook_config": str(hooks), **options}
        self.settings = directory / "reeflog.toml"
        self.settings.write_text(toml(options, [{"rpc": node.rpc, "ws": node.ws, "batch": 20}]))

        created = self.run("init", "--program", address, *init_flags)
        assert created.code == 0, created.err
        for channel, command in TAILS.items():
            self._spawn(channel, *command, "--follow", "--cursor", directory / f"{channel}.cursor")

    def start(self, wait=True):
        """It waits until the stream is delivering, and the journal has its origin."""
        connected = len(self.log("stream.connected"))
        self.daemon = self._spawn("daemon", "start", "--settings", self.settings)
        if wait:
            self.until(lambda: len(self.log("stream.connected")) > connected)
            self.until(lambda: self.status()["origin_slot"] is not None)
        return self

    def stop(self):
        daemon, self.daemon = self.daemon, None
        daemon.terminate()
        assert daemon.wait(WAIT_S) == 0, self.stderr()

    def services(self):
        """The process id of each service that runs, by name."""
        pid = self.daemon.pid
        children = map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        named = ((command_line(child).partition("\0service\0")[2], child) for child in children)
        return {arguments.split("\0")[0]: child for arguments, child in named if arguments}

    def kill(self, service):
        """SIGKILL one service, and wait until the daemon has replaced it."""
        pid = self.until(lambda: self.services().get(service))
        os.kill(pid, signal.SIGKILL)
        self.kills += 1
        self.until(lambda: self.services().get(service, pid) != pid)

    def kill_all(self):
        services = self.services().values()
        daemon, self.daemon = self.daemon, None
        daemon.kill()
        for pid in services:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        daemon.wait()
        self.kills += 1
        until(lambda: not any(map(command_line, services)))

    def run(self, *args):
        """One that calls a node needs `"--settings", deployment.settings`."""
        return run(*args, "--db", self.db)

    def status(self):
        return self.run("status").json

    def tailed(self, channel):
        """The rows that a following tail has printed."""
        lines = (self.directory / f"{channel}.out").read_text().split("\n")[:-1]
        return list(map(_parsed, lines))

    def posted(self, channel):
        """The events and the retractions that a webhook has. A SIGKILL may repeat one request."""
        items, repeats = {}, 0
        for request in self.hooks[channel].requests():
            assert request.status == 204, "the signature was wrong"
            body = _parsed(request.body)
            named = {id_of(item): item for item in body.get("items", [body])}
            repeats += not items.keys().isdisjoint(named)
            assert all(items.setdefault(name, item) == item for name, item in named.items())
        assert repeats <= self.kills
        return [[item for item in items.values() if item["type"] == t] for t in ("event", "reorg")]

    def log(self, name=None):
        lines = read_event_log(f"{self.db}.events.log")
        return [line for line in lines if name in (None, line["name"])]

    def stderr(self):
        return "".join(path.read_text() for path in sorted(self.directory.glob("*.err")))

    def until(self, condition):
        def explain():
            return "\n".join(map(str, [self.status(), self.stderr()[-2000:], *self.log()[-15:]]))

        def checked():
            assert self.daemon is None or self.daemon.poll() is None, explain()
            return condition()

        return until(checked, explain, WAIT_S, every_s=0.2)

    def _spawn(self, name, *args):
        command = [*REEFLOG, *map(str, args), "--db", self.db]
        out, err = (self.directory / f"{name}.{kind}" for kind in ("out", "err"))
        with out.open("ab") as stdout, err.open("ab") as stderr:
            process = self.enter_context(subprocess.Popen(command, stdout=stdout, stderr=stderr))
        self.callback(process.kill)
        return process
