"""The guide, and the entry in supervisor.conf, as they are written."""

import shutil
from collections import Counter
from datetime import UTC, datetime

import based58
import pytest

from reeflog.simnet import Replay
from reeflog.simnet.tx import block_time
from tests.decoding.support import hashed
from tests.services.test_supervisor import pids, supervised  # noqa: F401
from tests.support import recorded
from tests.support.stack import run
from tests.test_docs import blocks, commands

pytestmark = pytest.mark.integration

GUIDE = "docs/guides/indexer.md"
CPMM = "CPMMoo8L3F4NbTegBCKVNunggL7H1ZpdTHKxQB5qKP1C"


def swaps_in(result):
    """The pool and the amount of each swap, read without the IDL."""
    message, meta = result["transaction"]["message"], result["meta"]
    loaded = meta.get("loadedAddresses") or {"writable": [], "readonly": []}
    keys = [*message["accountKeys"], *loaded["writable"], *loaded["readonly"]]
    inner = [
        call for group in meta.get("innerInstructions") or () for call in group["instructions"]
    ]
    for call in [] if meta["err"] else message["instructions"] + inner:
        if keys[call["programIdIndex"]] == CPMM:
            data = based58.b58decode(call["data"].encode())
            if data.startswith(hashed("global:swap_base_input")):
                yield keys[call["accounts"][3]], int.from_bytes(data[8:16], "little")


def test_the_guide_goes_from_an_idl_to_an_exact_answer(stack, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REEFLOG_SINK_URL", tables.url)
    shutil.copy(recorded.path("idl/raydium_cpmm.json"), tmp_path)
    began = datetime.fromtimestamp(block_time(stack.chain.slot), UTC)  # By the chain's own clock.
    ours = {"$RPC_URL": stack.rpc, "$WS_URL": stack.server.ws_url, "1h": began.isoformat()}
    steps = [words for block in blocks(GUIDE, "sh") for words in commands(block)]
    check, init, start, *backfills, sink = ([ours.get(w, w) for w in step] for step in steps)
    assert all("--rpc" in words for words in (start, *backfills)), "it would dial mainnet"
    txs = list(iter(Replay(recorded.transactions(), CPMM).next, None))

    def land(txs):
        for tx in txs:
            stack.chain.submit(tx)
            stack.chain.advance()

    land(txs[::2])
    stack.chain.finalize()
    assert [run(*check).code, run(*init).code] == [0, 0]
    stack.db = str(tmp_path / "reeflog.db")
    stack.daemon = stack.spawn(*start, "--repair-every", 1, "--seal-every", 1)
    stack.until(lambda: stack.status()["origin_slot"])
    land(txs[1::2])
    stack.settle()
    stack.until(lambda: run(*sink, "--once").code == 0)
    assert tables.column("SELECT complete_from_slot FROM reeflog.progress") > [txs[0].slot]
    for words in backfills:
        ran = run(*words)
        assert ran.code == 0, ran.err
    stack.until(lambda: run(*sink, "--once").json["complete_from_slot"] <= txs[0].slot)

    expected, found = Counter(), Counter()
    for result in {r["transaction"]["signatures"][0]: r for r in recorded.transactions()}.values():
        for pool, amount in swaps_in(result):
            expected[pool] += amount
    for pool, _, _, amount, *_ in tables(blocks(GUIDE, "sql")[0]):
        found[pool] += amount
    assert found == expected != Counter()
    assert tables(blocks("docs/sink.md", "sql")[0]) == [(len(txs),)]


@pytest.fixture
def down(server, tables, monkeypatch):
    monkeypatch.setenv("REEFLOG_SINK_URL", tables.url)
    server.kill()
    yield
    server.start()


def test_under_supervisord_it_waits_for_a_database_that_is_down(down, supervised, server, tables):  # noqa: F811
    stack, control = supervised
    stack.faults.latency_s = 0
    txs = stack.land(3)
    control("start", "sink")
    stack.until(lambda: "trying again" in control("tail", "sink"))
    pid = pids(control)["sink"]
    server.start()
    stack.settle()
    stack.until(
        lambda: "writing to" in control("tail", "sink") and (tables.mark() or 0) >= txs[0].slot
    )
    assert sorted(tables.signatures()) == sorted(tx.signature for tx in txs)
    assert pids(control)["sink"] == pid
