from reeflog.simnet import address
from tests.support.recorded import RAYDIUM

ANN, BOB = map(address, ("ann", "bob"))


def watched(api):
    found, after = {}, None
    while True:
        page = api.get("/v1/addresses", limit=1, after=after)
        found |= {each["address"]: (each["label"], each["wallet"]) for each in page["addresses"]}
        if not (after := page["next_after"]):
            return found


def test_an_edit_can_be_sent_twice(api):
    add = {"add": [{"address": ANN, "label": "ann", "wallet": True}, {"address": BOB}]}
    first, again = (api.ok("PATCH", "/v1/addresses", add) for _ in range(2))
    assert (first["added"], first["already"], first["program"]) == (2, 0, RAYDIUM)
    assert again == first | {"added": 0, "already": 2}
    assert watched(api) == {RAYDIUM: (None, False), ANN: ("ann", True), BOB: (None, False)}
    replies = [api.ok("PATCH", "/v1/addresses", {"remove": [BOB]}) for _ in range(2)]
    assert [(each["removed"], each["absent"]) for each in replies] == [(1, 0), (0, 1)]


def test_a_refused_edit_changes_nothing(quiet):
    good = {"address": ANN}
    for body, words in [
        ({"add": [good, {"address": "x", "wallet": True}]}, "not an address"),
        ({"add": [good, {"address": BOB, "label": "a\nb"}]}, "control character"),
        ({"add": [good], "remove": [RAYDIUM]}, "identity"),
        ({"add": [good], "remove": [ANN]}, "both"),
        ({"add": [good | {"walet": True}]}, "walet"),
    ]:
        assert words in quiet.refusal("PATCH", "/v1/addresses", body)["message"]
    assert list(watched(quiet)) == [RAYDIUM]
