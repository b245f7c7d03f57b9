"""One journal through one trouble after another. Each test judges all that it holds so far."""

import pytest

from tests.conformance.bank import KINDS
from tests.conformance.deployment import Deployment
from tests.conformance.proxy import Proxy


@pytest.fixture(scope="module")
def proxy(validator):
    with Proxy(validator) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, receiver, proxy, bank):
    directory = tmp_path_factory.mktemp("reeflog")
    with Deployment(directory, receiver, proxy, bank.shop) as deployment:
        yield deployment.start()


def test_every_kind_of_transaction_arrives_once(deployment, bank, judge):
    with bank.landing(*bank.traffic(600)):
        bank.simulate()
    truth = judge.check(deployment, bank.shop)

    by_kind = {bank.landed[landed.fact.signature]: landed for landed in truth}
    assert set(by_kind) >= set(KINDS)
    assert [by_kind[kind].version for kind in ("sol", "v0", "v1")] == ["legacy", 0, 1]
    assert str(bank.shop) in by_kind["lookup"].meta["loadedAddresses"]["writable"]
    assert "Log truncated" in by_kind["long_logs"].fact.logs
    assert by_kind["failed"].fact.err and by_kind["unexecuted"].fact.err
    assert not {landed.fact.signature for landed in judge.ledger} & set(bank.never_sent)
    assert any(row["source"] == "ws" for row in deployment.tailed("events"))


def test_sigkill_of_each_service_and_then_of_all(deployment, bank, judge):
    services = deployment.services()
    assert {"journal", "ingestor"} < set(services)
    for service in services:
        with bank.landing(*bank.traffic(60)):
            deployment.kill(service)
    with bank.landing(*bank.traffic(60)):
        deployment.kill_all()
    with bank.landing(*bank.traffic(60)):
        deployment.start()
    judge.check(deployment, bank.shop)


def test_a_network_that_drops_notifications_and_cuts_connections(deployment, proxy, bank, judge):
    before = deployment.status()
    proxy.drop_rate, proxy.cut_rate = 0.3, 0.1
    for _ in range(3):
        connected = len(deployment.log("stream.connected"))
        bank.land(*bank.traffic(100))
        with bank.landing(*bank.traffic(50)):
            proxy.cut()
        deployment.until(lambda seen=connected: len(deployment.log("stream.connected")) > seen)
    deployment.until(lambda: proxy.counts["replies cut"] >= 3)
    proxy.drop_rate = proxy.cut_rate = 0
    judge.check(deployment, bank.shop)
    assert proxy.counts["notifications dropped"] > 0
    assert deployment.status()["backfilled"] > before["backfilled"]


def test_a_restart_of_the_validator_on_its_ledger(deployment, validator, bank, judge):
    bank.land(*bank.traffic(200))
    validator.restart()
    bank.land(*bank.traffic(200))
    judge.check(deployment, bank.shop)


def test_since_slot_brings_the_history_and_its_balances_add_up(
    deployment, deploy, validator, bank, judge
):
    bank.land(*bank.traffic(100))
    validator.finalize()
    history = deploy(validator, bank.shop, "--since-slot", bank.opened_slot).start()
    judge.check(history, bank.shop)
    accounts = [mint.account(bank.shop) for mint in bank.mints]
    judge.check_balances(history, bank.shop, accounts)


def test_pruning_what_is_proven_changes_nothing(deployment, validator, bank, judge):
    bank.land(*bank.traffic(50))
    judge.check(deployment, bank.shop)
    assert validator.prune(judge.read_through - 1) > deployment.status()["origin_slot"]
    bank.land(*bank.traffic(50))
    judge.check(deployment, bank.shop)
    deployment.until(lambda: deployment.run("health").code == 0)
