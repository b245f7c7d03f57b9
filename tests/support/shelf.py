"""A journal with no daemon, and the commands on it."""

import shutil
from pathlib import Path

import pytest

from reeflog.journal.writer import Writer
from reeflog.messages.audit import Entry, Listed
from reeflog.messages.probe import Probed
from tests.support.journals import ORIGIN, Journal, notified
from tests.support.recorded import RAYDIUM
from tests.support.stack import run


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on the PATH")


def listing(first, last, *copies, again=False):
    entries = [Entry(copy.signature, copy.slot, copy.err, None) for copy in copies]
    return Listed(RAYDIUM, first, last, entries, "node", last, again=again)


def column(rows, key="seq"):
    return [row[key] for row in rows]


def assert_refused(ran, *phrases, code=1):
    assert (ran.code, ran.out) == (code, ""), ran
    assert ran.err.startswith("reeflog: error: ")
    assert ran.err.count("\n") == 1
    for phrase in phrases:
        assert phrase in ran.err


class Shelf(Journal):
    """Its events were first seen in 1970, so any limit of age takes them all."""

    def __init__(self, path):
        super().__init__(path)
        self.directory = Path(path).parent

    def run(self, *args):
        return run(*args, "--db", self.path)

    def tail(self, *flags):
        ran = self.run("tail", "--limit", 10**6, *flags)
        assert ran.code == 0, ran
        return ran.rows

    def prove(self, last, *copies):
        """List everything from the watermark to a slot, twice."""
        first = self.db.fact("complete_through_slot") + 1
        self.commit(Probed(last, "genesis"), listing(first, last, *copies))
        self.commit(listing(first, last, *copies, again=True))
        while self.writer.has_more_to_settle:
            self.commit()

    def add_settled(self, count, logs=lambda: ["Program log: hello"]):
        """One event a slot, each named after its slot."""
        first = max(self.db.fact("complete_through_slot") + 1, ORIGIN)
        copies = [notified(f"s{slot}", slot, logs()) for slot in range(first, first + count)]
        self.hear(*copies)
        self.prove(copies[-1].slot, *copies)
        return copies

    def prune(self, code=0):
        ran = self.run("prune", "--retain-days", 1)
        assert ran.code == code, ran
        return ran.json

    def backup(self, name="backup.db"):
        ran = self.run("backup", "--to", self.directory / name)
        assert ran.code == 0, ran
        return self.directory / name

    def restore(self, backup):
        """Returns the id that the counters go on from."""
        self.close()
        ran = self.run("restore", "--from", backup, "--force")
        assert ran.code == 0, ran
        self.reopen()
        return ran.json["new_ids_after"]

    def reopen(self):
        self.writer = Writer(self.path)
        self.db = self.writer.db

    def remove(self):
        self.close()
        for suffix in ("", "-wal", "-shm"):
            Path(self.path + suffix).unlink(missing_ok=True)
