"""A node that no longer has what the journal needs."""


def test_a_ledger_that_has_pruned_the_origin_proves_nothing(deploy, validator, bank, judge):
    bank.land(*bank.traffic(50))
    judge.read()
    pruned = judge.mentioning(bank.shop)
    first_kept = validator.prune(judge.read_through)
    validator.finalize(first_kept)
    bank.land(*bank.traffic(50))
    judge.read()
    kept = judge.mentioning(bank.shop, since_slot=first_kept)
    assert len(pruned) + len(kept) == len(judge.mentioning(bank.shop)) > len(kept) > 0

    deployment = deploy(validator, bank.shop, "--since-slot", bank.opened_slot).start()
    deployment.until(lambda: deployment.status()["events"] >= len(kept))
    [gap] = deployment.until(lambda: [g for g in deployment.status()["open_gaps"] if g["detail"]])
    assert gap["first_slot"] == bank.opened_slot
    assert str(first_kept) in gap["detail"]
    judge.check_events(deployment, kept)
    assert (deployment.status()["complete_through_slot"] or 0) < bank.opened_slot
    assert deployment.tailed("settled") == deployment.hooks["settled"].items() == []
    assert deployment.run("health").code == 3
    assert deployment.run("verify", "--settings", deployment.settings).code == 3
