"""A program with one event, and a database that a sink writes to."""

import json
import struct
from base64 import b64decode

from tests.decoding.support import FIELDS, PAID, current, data_line
from tests.support.content import frame
from tests.support.postgres import query
from tests.support.stack import run


def idl(program, fields=FIELDS):
    return current(fields) | {"address": program}


def paid(program, amount, more=b""):
    """The logs of a call that emits `Paid`."""
    return frame(program, data_line(PAID + struct.pack("<QH", amount, 7) + more))


def amount_in(logs):
    return struct.unpack_from("<Q", b64decode(logs[1].split()[-1]), len(PAID))[0]


class Tables:
    def __init__(self, url, directory):
        self.url, self._directory = url, directory

    def __call__(self, sql, *values):
        return query(self.url, sql, *values)

    def column(self, sql, *values):
        return [row[0] for row in self(sql, *values)]

    def save(self, document):
        path = self._directory / "idl.json"
        path.write_text(json.dumps(document))
        return path

    def sink(self, db, *flags, idl=None):
        flags += ("--idl", self.save(idl)) if idl else ()
        return run("sink", "--db", db, "--to", self.url, "--once", *flags)

    def catch_up(self, *args, **options):
        ran = self.sink(*args, **options)
        assert ran.code == 0, ran.err
        return ran

    def mark(self, schema="reeflog"):
        return self.column(f"SELECT complete_through_slot FROM {schema}.progress")[0]

    def signatures(self):
        return self.column("SELECT signature FROM reeflog.transactions ORDER BY seq")

    def assert_true_through_mark(self, truth, schema="reeflog"):
        """In one snapshot, against the chain's transactions. Returns the mark."""
        rows = self(
            f"""SELECT complete_through_slot, t.signature, t.slot, err,
                    (SELECT array_agg(amount) FROM {schema}.event_paid WHERE seq = t.seq),
                    (SELECT count(*) FROM {schema}.transfers WHERE seq = t.seq AND kind = 'fee')
                FROM {schema}.progress
                LEFT JOIN {schema}.transactions t ON slot <= complete_through_slot"""
        )
        mark = rows[0][0] or 0
        expected = [
            (tx.signature, tx.slot, tx.err, None if tx.err else [amount_in(tx.logs)], 1)
            for tx in truth
            if tx.slot <= mark
        ]
        assert sorted(row[1:] for row in rows if row[1]) == sorted(expected)
        return mark

    def assert_equal(self, truth, schema="reeflog"):
        assert self.assert_true_through_mark(truth, schema) >= truth[-1].slot
        assert self.column(f"SELECT count(*) FROM {schema}.transactions") == [len(truth)]
        for name in self.column(f"SELECT name FROM {schema}.tables"):
            orphans = f"""SELECT seq FROM {schema}.{name}
                          EXCEPT SELECT seq FROM {schema}.transactions"""
            assert self(orphans) == [], name
