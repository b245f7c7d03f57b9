"""A PostgreSQL server of the caller's own, on a socket in a private directory."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import psycopg

from tests.support.waiting import until

BIN = Path(__file__).resolve().parents[2] / ".tools/postgres/bin"
ABSENT = "PostgreSQL is not installed; run .ci/install-postgres"
PASSWORD = "sesame-7Qx"


def is_installed():
    return (BIN / "postgres").exists()


class Postgres:
    """It refuses to run as root. `through` is a command that runs it as another user."""

    def __init__(self, *settings, parent=None, through=()):
        self.home = Path(tempfile.mkdtemp(prefix="postgres-", dir=parent))
        self._settings, self._through, self._user = settings, through, {}
        self._numbers = count()
        self._process = None
        (self.home / "password").write_text(PASSWORD)
        if os.geteuid() == 0 and not through:
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            os.chown(self.home, nobody.pw_uid, nobody.pw_gid)
        options = "-U owner --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        assert self._spawn("initdb", *options.split()).wait() == 0, self.log()

    def start(self):
        """It also waits for the recovery after a kill."""
        settings = [f"--{each}" for each in ("listen_addresses=", *self._settings)]

        def is_ready():
            # It will not start while any process of a killed server is still there.
            if self._process is None or self._process.poll() is not None:
                self._process = self._spawn("postgres", "-k", self.home, *settings)
            with suppress(psycopg.OperationalError), psycopg.connect(self.url()):
                return True

        until(is_ready, self.log, every_s=0.1)
        return self

    def kill(self):
        """SIGKILL the server and all of its children."""
        pid = self._process.pid
        os.kill(pid, signal.SIGSTOP)  # Or it would replace them.
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            with suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
        self._process.kill()
        self._process.wait()

    def url(self, database="postgres"):
        return f"postgresql://owner:{PASSWORD}@/{database}?host={self.home}"

    def new_database(self, options=""):
        name = f"test{next(self._numbers)}"
        query(self.url(), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def log(self):
        return (self.home / "log").read_text()[-3000:]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()
        shutil.rmtree(self.home)

    def _spawn(self, program, *args):
        command = [*self._through, BIN / program, "-D", "data", *args]
        with (self.home / "log").open("ab") as log:
            return subprocess.Popen(command, cwd=self.home, stdout=log, stderr=log, **self._user)


def query(url, sql, *values):
    """The rows, if the statement has any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql, values or None)
        return cursor.fetchall() if cursor.description else None
