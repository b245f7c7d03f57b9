"""Dates found from a real node's block times, and history fetched behind a running daemon."""

from reeflog.base.moments import Time
from tests.conformance.bank import KINDS
from tests.support.waiting import until


def block_time(validator, slot):
    return validator.call("getBlockTime", slot)


def land_in_a_new_second(validator, bank):
    """Returns a time that is after all earlier traffic, and not after this."""
    time = block_time(validator, validator.finalize()) + 1
    until(lambda: block_time(validator, validator.finalize()) >= time)
    return Time(time), bank.land(*bank.traffic(len(KINDS)))


def test_init_since_a_date_and_then_backfill(deploy, validator, bank):
    oldest, first = land_in_a_new_second(validator, bank)
    middle, second = land_in_a_new_second(validator, bank)
    newest, third = land_in_a_new_second(validator, bank)
    validator.finalize()

    deployment = deploy(validator, bank.shop, "--since", newest, "--rpc", validator.rpc)
    origin = deployment.status()["origin_slot"]
    listed = validator.call("getBlocks", max(origin - 50, 0), origin + 50)
    assert block_time(validator, origin - 1) < newest.seconds
    assert block_time(validator, min(s for s in listed if s >= origin)) >= newest.seconds

    def backfill(*flags):
        ran = deployment.run("backfill", "--settings", deployment.settings, *flags)
        assert ran.code == 0, ran.err
        return ran.json

    def settled(late):
        return {row["signature"] for row in deployment.tailed("settled") if row["late"] == late}

    assert backfill("--since", oldest, "--until", middle, "--dry-run")["events"] == len(first)
    assert backfill("--since", oldest, "--until", middle)["events_added"] == len(first)
    deployment.start()
    assert backfill("--since", oldest)["events_added"] == len(second)

    deployment.until(lambda: settled(True) | settled(False) == {*first, *second, *third})
    assert settled(False) == set(third)
    assert all(row["payload_state"] == "held" for row in deployment.tailed("settled"))
