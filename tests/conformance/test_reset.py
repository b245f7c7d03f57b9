"""Another chain at the same URL."""

from tests.conformance.bank import SOL, Bank
from tests.conformance.judge import Judge


def test_a_reset_validator_on_the_same_port_is_refused(deploy, validator, bank, judge):
    deployment = deploy(validator, bank.shop).start()
    bank.land(*bank.traffic(50))
    truth = judge.check(deployment, bank.shop)
    new_first_slot = validator.slot("processed") + 200

    # The new chain is just ahead of the old one, and the same address is paid on it.
    with validator.warped(new_first_slot):
        deployment.until(lambda: deployment.log("endpoint.refused"))
        deployment.until(
            lambda: any(
                line["reason"] == "wrong_cluster" for line in deployment.log("stream.failed")
            )
        )
        bank.fund(bank.shop, SOL)
        validator.finalize()
        deployment.until(lambda: "another cluster" in deployment.run("health").out)
        assert deployment.run("health").code == 3
        deployment.stop()
        for command in ("repair", "verify"):
            refused = deployment.run(command, "--settings", deployment.settings)
            assert refused.code == 1
            assert "another cluster" in refused.err
        assert deployment.start(wait=False).daemon.wait(60) == 1
        deployment.daemon = None
        assert "another cluster" in deployment.stderr()

        new_bank = Bank(validator)
        renewed = deploy(validator, new_bank.shop).start()
        new_bank.land(*new_bank.traffic(50))
        assert Judge(validator, new_bank.opened_slot).check(renewed, new_bank.shop)

    judge.check_events(deployment, truth)
    judge.check_settled(deployment, truth)
    assert deployment.status()["complete_through_slot"] < new_first_slot
