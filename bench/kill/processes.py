"""The processes that get killed. Every signal goes to a process started here, or to its child."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from bench.kill.judge import Life, Row
from bench.measure import until
from reeflog.messages.wire import Role
from tests.support.postgres import Postgres

REEFLOG = (sys.executable, "-P", "-m", "reeflog")  # -P: from PYTHONPATH, not from here.
CONTROL = (sys.executable, "-I", str(Path(__file__).with_name("control.py")))
API_CLIENT = (sys.executable, "-I", str(Path(__file__).with_name("api_client.py")))
API_TOKEN = "the-kill-test-may-read"
TAILS = {
    "tail": ("tail",),
    "reorg tail": ("reorg", "tail"),
    "settled": ("tail", "--settled", "--changes", "--transfers"),
}
SERVICES = (*(role.value for role in Role), "api")
RESTARTS = ("launcher", "everything")  # Each of these changes the audit.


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
        command = self._command + self._flags()
        self._outputs.append(self._directory / f"{self.name}.{len(self._outputs)}.out")
        environment = os.environ | {"PYTHONPATH": str(self._directory), "no_proxy": "127.0.0.1"}
        with self._outputs[-1].open("wb") as out, self.stderr.open("ab") as err:
            self.process = subprocess.Popen(command, stdout=out, stderr=err, env=environment)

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

    def _flags(self) -> list[str]:
        """Those of the life that is about to begin."""
        return []


class Tail(Mortal):
    def __init__(self, directory: Path, name: str, db: str) -> None:
        self._files = [directory / f"{name}.cursor", directory / f"{name}.cursor.reorgs"]
        self._began_at: list[list[int]] = []
        flags = ("--db", db, "--follow", "--cursor", self._files[0])
        super().__init__(directory, name, *REEFLOG, *TAILS[name], *flags)

    @property
    def cursors(self) -> list[int]:
        """The second is that of the retractions, with `--changes`."""
        return [json.loads(f.read_text())["value"] if f.exists() else 0 for f in self._files]

    def start(self) -> None:
        self._began_at.append(self.cursors)
        super().start()

    def lives(self, of_second_cursor: bool = False) -> list[Life]:
        def is_wanted(row: Row) -> bool:
            return (row.get("type") == "reorg") == of_second_cursor

        return [
            Life(cursors[of_second_cursor], list(filter(is_wanted, rows)))
            for cursors, rows in zip(self._began_at, self.printed(), strict=True)
        ]


class ApiClient(Mortal):
    def __init__(self, directory: Path, address: str) -> None:
        url = f"http://{address}/v1/changes?transfers=true"
        super().__init__(directory, "api client", *API_CLIENT, url, API_TOKEN)

    @property
    def cursor(self) -> str:
        """That of the last whole line that it printed."""
        for path in reversed(self._outputs):
            if lines := path.read_bytes().rsplit(b"\n", 2)[:-1]:
                return str(json.loads(lines[-1])["id"])
        return ""

    def changes(self) -> list[Row]:
        return [each["row"] for life in self.printed() for each in life if each["row"]]

    def _flags(self) -> list[str]:
        return [self.cursor]


class Daemon(Mortal):
    """Its lives take turns at the two audits."""

    def __init__(self, directory: Path, db: str, settings: Path) -> None:
        flags = ("--db", db, "--settings", settings)
        super().__init__(directory, "launcher", *REEFLOG, "start", *flags)
        self.audit = ""
        self._audits = cycle(("index", "blocks"))
        self._orphans: list[int] = []

    def services(self) -> dict[str, int]:
        """The pid of each that is running."""
        if not self.process:
            return {}
        pid = self.process.pid
        children = map(int, _proc(pid, f"task/{pid}/children").split())
        commands = {child: _proc(child, "cmdline").split("\0") for child in children}
        return {name: pid for pid, words in commands.items() for name in SERVICES if name in words}

    def kill(self) -> None:
        self._orphans = list(self.services().values())
        super().kill()

    def bury(self) -> None:
        def services_have_left() -> bool:
            return not any(_proc(pid, "cmdline") for pid in self._orphans)

        super().bury()
        until(services_have_left)

    def _flags(self) -> list[str]:
        self.audit = next(self._audits)
        return ["--audit", self.audit]


class Cast:
    """The daemon, its consumers and the two controls, inside a `with` block."""

    def __init__(
        self,
        directory: Path,
        db: str,
        settings: Path,
        api_address: str,
        subscription: tuple[str, str],
        postgres: Postgres | None,
    ) -> None:
        self.kills: Counter[str] = Counter()
        self.daemon = Daemon(directory, db, settings)
        self.tails = {name: Tail(directory, name, db) for name in TAILS}
        self.api_client = ApiClient(directory, api_address)
        self.postgres = postgres
        self.killed_control = Mortal(directory, "killed control", *CONTROL, *subscription)
        self.spared_control = Mortal(directory, "spared control", *CONTROL, *subscription)
        self._consumers = {**self.tails, "api client": self.api_client}
        if postgres:
            flags = ("--db", db, "--to", postgres.url())
            self._consumers["sink"] = Mortal(directory, "sink", *REEFLOG, "sink", *flags)
        self._mortals = [self.daemon, *self._consumers.values(), self.killed_control]
        self.everyone = [*self._mortals, self.spared_control]
        self.victims = [*SERVICES, *self._consumers, *RESTARTS, *["postgres"] * bool(postgres)]

    def __enter__(self) -> "Cast":
        for each in self.everyone:
            each.start()
        return self

    def __exit__(self, *_: object) -> None:
        _end(self.everyone)

    @property
    def sender_kills(self) -> int:
        """Those that can come between a webhook's request and its receipt."""
        senders = (Role.WEBHOOK_PUSHER, Role.JOURNAL, *RESTARTS)
        return sum(self.kills[each] for each in senders)

    def kill(self, victim: str) -> bool:
        """False if it is not running just now. One control dies whenever the ingestor does."""
        services = self.daemon.services()
        if victim == "everything":
            pids, mortals = list(services.values()), self._mortals
        elif victim == "launcher":
            pids, mortals = [], [self.daemon, self.killed_control]
        elif victim in self._consumers:
            pids, mortals = [], [self._consumers[victim]]
        elif victim == "postgres" and self.postgres:
            pids, mortals = [], []
            self.postgres.kill()
            self.postgres.start()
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
