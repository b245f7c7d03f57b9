"""The real daemon on a new journal."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.measure import PROGRAM, REEFLOG, spawned, until
from reeflog.journal import status
from reeflog.journal.database import Database, create, open_to_read
from reeflog.runtime import logfile


@dataclass(frozen=True)
class Daemon:
    db: Database
    launcher: subprocess.Popen[bytes]

    def counts(self) -> dict[str, Any]:
        """As `status` has them. A reader sees only what is on disk."""
        assert self.launcher.poll() is None, "the daemon has stopped"
        return status.counts(self.db)

    def wait_for(self, count: str, at_least: int) -> int:
        until(lambda: self.counts()[count] >= at_least, every_s=0.02)
        return self.counts()[count]

    def processes(self) -> dict[int, str]:
        """The role of each, by pid."""
        pid = self.launcher.pid
        roles = {pid: "launcher"}
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            arguments = Path(f"/proc/{child}/cmdline").read_text().split("\0")
            roles[int(child)] = arguments[arguments.index("service") + 1]
        return roles

    def logged(self, name: str) -> int:
        """How often the event log's current file has this event."""
        path = Path(logfile.default_path(self.db.path))
        return path.read_text().count(f" [event] {name} ") if path.exists() else 0


@contextmanager
def running(path: Path, endpoint: Mapping[str, Any], **options: Any) -> Iterator[Daemon]:
    """Yield once a stream is delivering and every worker has joined. Options are settings."""
    create(str(path), PROGRAM)
    with started(path, endpoint, **options) as daemon:
        until(lambda: daemon.counts() and daemon.logged("stream.connected"), every_s=0.1)
        workers = len(daemon.processes()) - len(("launcher", "journal"))
        until(lambda: daemon.logged("worker.joined") >= workers, every_s=0.1)
        yield daemon


@contextmanager
def started(path: Path, endpoint: Mapping[str, Any], **options: Any) -> Iterator[Daemon]:
    """On a journal that exists, without waiting for anything."""
    settings = path.with_suffix(".toml")
    settings.write_text(f"{_toml(options)}[[endpoint]]\n{_toml(endpoint)}")
    command = (*REEFLOG, "start", "--db", path, "--settings", settings)
    with (
        spawned(*command, stdout=subprocess.DEVNULL) as launcher,
        closing(open_to_read(str(path))) as db,
    ):
        yield Daemon(db, launcher)


def _toml(table: Mapping[str, Any]) -> str:
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items())
