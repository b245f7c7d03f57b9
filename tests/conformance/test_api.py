from contextlib import ExitStack

from tests.api.support import WRITE, Client, answers, free_address
from tests.api.test_clients import COMMITMENTS, LIBRARIES, heard, listen


def test_solanas_libraries_hear_from_reeflog_what_is_on_the_chain(
    deploy, validator, bank, judge, tmp_path
):
    api = Client(f"http://{(address := free_address())}")
    d = deploy(validator, bank.shop, api_listen=address, api_write_tokens=[WRITE]).start()
    d.until(lambda: answers(api))
    with ExitStack() as cleanup:
        listen(cleanup, tmp_path, api, str(bank.shop))
        d.until(lambda: len(d.status()["consumers"]) == len(LIBRARIES) * len(COMMITMENTS))
        with bank.landing(*bank.traffic(40)):
            d.kill("api")
        truth = [(*each.fact[:3], each.fact.logs or []) for each in judge.check(d, bank.shop)]
        d.until(lambda: not any(each["lag"] for each in d.status()["consumers"]))
        d.until(
            lambda: all(heard(tmp_path, name, "finalized")[-1:] == truth[-1:] for name in LIBRARIES)
        )
    for name in LIBRARIES:
        assert heard(tmp_path, name, "finalized") == truth
        # A leader may notify a transaction early, with another slot. That one is retracted.
        assert [fact for fact in truth if fact not in heard(tmp_path, name, "confirmed")] == []
