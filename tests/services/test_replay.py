from reeflog.simnet import Faults, Replay
from tests.support import recorded

ROLES = ("ingestor", "hydrator", "gap-filler", "journal", "sealer", "reorg-checker")


def test_recorded_traffic_survives_drops_and_a_kill_of_each_process(make_stack):
    results = recorded.transactions()
    stack = make_stack(program=recorded.RAYDIUM, faults=Faults(drop_rate=0.25))
    stack.start()
    replay = Replay(results, recorded.RAYDIUM)
    ticker = stack.tick(replay)
    for role in ROLES:
        seen = stack.status()["events"]
        with stack.chain.lock:
            for _ in range(30):
                stack.chain.submit(replay.next())
        stack.until(lambda seen=seen: stack.status()["events"] > seen)
        stack.kill(role)
    ticker.per_slot = 5
    stack.until(lambda: ticker.exhausted)
    stack.settle()
    stack.until(lambda: stack.status()["gaps_open"] == 0)

    rows = stack.run("tail").rows
    logs = {r["transaction"]["signatures"][0]: r["meta"]["logMessages"] for r in results}
    assert len(rows) == len({row["signature"] for row in rows}) == 232
    assert all(row["logs"] == logs[row["signature"]] for row in rows)
    assert stack.status()["backfilled"] > 30
    stack.assert_matches_chain()
