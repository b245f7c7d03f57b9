from reeflog.simnet import address
from tests.api.support import serving
from tests.api.test_feeds import paged


def test_each_look_up_gives_what_its_command_prints(filled):
    history = f"/v1/addresses/{filled.program}/history"
    with serving(filled.db) as api:
        assert api.get("/v1/status") == filled.run("status").json
        signature = filled.txs[0].signature
        shown = api.get(f"/v1/transactions/{signature}")
        assert shown["found"] and shown == filled.run("show", signature).json
        absent = filled.traffic.make(filled.program).signature
        assert api.get(f"/v1/transactions/{absent}")["why"] == "not_in_journal"

        printed = filled.run("history", filled.program, "--transfers").rows
        assert paged(api, history, transfers=True, limit=2) == printed and len(printed) == 5
        early = api.get(history, until="slot:900")
        assert (early["items"], early["shortfalls"][0]["reason"]) == ([], "before_origin")

        for path, words in [
            ("/v1/transactions/x", "not a signature"),
            (f"/v1/addresses/{address('ann')}/history", "does not watch"),
            (f"{history}?since=1/2/26", "ambiguous"),
            (f"{history}?after={'0' * 16}.history.1", "of journal"),
        ]:
            assert words in api.refusal("GET", path)["message"]
