"""The look-up of recent events is keyed by a hash, and still tells every signature apart."""

from reeflog.journal.events import recent
from tests.support.journals import ORIGIN, notified


def test_signatures_with_one_hash_are_told_apart(journal, monkeypatch):
    monkeypatch.setattr(recent, "hash", len, raising=False)
    signatures = ["aa", "bb", "cc"]
    for signature in signatures * 2:
        journal.hear(notified(signature, ORIGIN))
    assert journal.db.column("SELECT signature FROM events") == signatures
    assert journal.db.column("SELECT DISTINCT key FROM recent") == [2]
    found = recent.find(journal.db, ["bb", "dd"])
    assert {signature: held.seq for signature, held in found.items()} == {"bb": 2}
