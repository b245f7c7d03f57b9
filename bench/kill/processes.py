"""The processes that get killed. Every signal goes to a process started here, or to its child."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from bench.kill.judge import Life, Row
from bench.measure import until
from reeflog.messages.wire import Role
from reeflog.simnet import PROGRAM

REEFLOG = (sys.executable, "-P", "-m", "reeflog")  # -P: from PYTHONPATH, not from here.
CONTROL = (sys.executable, "-I", str(Path(__file__).with_name("control.py")))
TAILS = {"tail": ("tail",), "reorg tail": ("reorg", "tail"), "settled": ("tail", "--settled")}
VICTIMS = (*(role.value for role in Role), *TAILS, "launcher", "everything")


class Mortal:
    """A command that is started again after each kill. Each life prints to a file of its own."""

    def __init__(self, directory: Path, name: str, *command: object) -> None:
        self.name = name
        self.stderr = directory / f"{name}.err"
        self.process: subprocess.Popen[bytes] | None = None
        self._directory = directory
        self._command = list(map(str, command))
        self._outputs: list[Path] = []

    def start(self) -> None:
        self._outputs.append(self._directory / f"{self.name}.{len(self._outputs)}.out")
        environment = os.environ | {"PYTHONPATH": str(self._directory), "no_proxy": "127.0.0.1"}
        with self._outputs[-1].open("wb") as out, self.stderr.open("ab") as err:
            self.process = subprocess.Popen(self._command, stdout=out, stderr=err, env=environment)

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def bury(self) -> None:
        if self.process:
            self.process.wait()
            self.process = None

    def printed(self) -> list[list[Row]]:
        """The rows of each life. A line that a kill cut short was never delivered."""
        lives = (path.read_bytes().split(b"\n")[:-1] for path in self._outputs)
        return [list(map(json.loads, lines)) for lines in lives]


class Tail(Mortal):
    def __init__(self, directory: Path, name: str, db: str) -> None:
        self._cursor_file = directory / f"{name}.cursor"
        self._cursors: list[int] = []
        flags = ("--db", db, "--follow", "--cursor", self._cursor_file)
        super().__init__(directory, name, *REEFLOG, *TAILS[name], *flags)

    @property
    def cursor(self) -> int:
        file = self._cursor_file
        return int(json.loads(file.read_text())["value"]) if file.exists() else 0

    def start(self) -> None:
        self._cursors.append(self.cursor)
        super().start()

    def lives(self) -> list[Life]:
        return list(map(Life, self._cursors, self.printed()))


class Daemon(Mortal):
    def __init__(self, directory: Path, db: str, settings: Path) -> None:
        flags = ("--db", db, "--settings", settings)
        super().__init__(directory, "launcher", *REEFLOG, "start", *flags)
        self._orphans: list[int] = []

    def services(self) -> dict[str, int]:
        """The pid of each that is running."""
        if not self.process:
            return {}
        pid = self.process.pid
        children = map(int, _proc(pid, f"task/{pid}/children").split())
        commands = {child: _proc(child, "cmdline").split("\0") for child in children}
        return {role: child for child, words in commands.items() for role in Role if role in words}

    def kill(self) -> None:
        self._orphans = list(self.services().values())
        super().kill()

    def bury(self) -> None:
        def services_have_left() -> bool:
            return not any(_proc(pid, "cmdline") for pid in self._orphans)

        super().bury()
        until(services_have_left)


class Cast:
    """The daemon, its three tails and the two controls, inside a `with` block."""

    def __init__(self, directory: Path, db: str, settings: Path, ws_url: str) -> None:
        self.kills: Counter[str] = Counter()
        self.daemon = Daemon(directory, db, settings)
        self.tails = {name: Tail(directory, name, db) for name in TAILS}
        self.killed_control = Mortal(directory, "killed control", *CONTROL, ws_url, PROGRAM)
        self.spared_control = Mortal(directory, "spared control", *CONTROL, ws_url, PROGRAM)
        self._mortals = [self.daemon, *self.tails.values(), self.killed_control]
        self.everyone = [*self._mortals, self.spared_control]

    def __enter__(self) -> "Cast":
        for each in self.everyone:
            each.start()
        return self

    def __exit__(self, *_: object) -> None:
        _end(self.everyone)

    @property
    def sender_kills(self) -> int:
        """Those that can come between a webhook's request and its receipt."""
        senders = (Role.WEBHOOK_PUSHER, Role.JOURNAL, "launcher", "everything")
        return sum(self.kills[each] for each in senders)

    def kill(self, victim: str) -> bool:
        """False if it is not running just now. One control dies whenever the ingestor does."""
        services = self.daemon.services()
        if victim == "everything":
            pids, mortals = list(services.values()), self._mortals
        elif victim == "launcher":
            pids, mortals = [], [self.daemon, self.killed_control]
        elif victim in self.tails:
            pids, mortals = [], [self.tails[victim]]
        elif victim in services:
            pids = [services[victim]]
            mortals = [self.killed_control] if victim == Role.INGESTOR else []
        else:
            return False
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        _end(mortals)
        for each in mortals:
            each.start()
        self.kills[victim] += 1
        return True

    def require_alive(self) -> None:
        for each in self.everyone:
            if each.process and (code := each.process.poll()) is not None:
                last_words = each.stderr.read_text()[-1000:]
                raise ChildProcessError(f"the {each.name} exited {code} by itself: {last_words}")


def _end(mortals: list[Mortal]) -> None:
    for each in mortals:
        each.kill()
    for each in mortals:
        each.bury()


def _proc(pid: int, name: str) -> str:
    """Empty for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""
