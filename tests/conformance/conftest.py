from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.conformance.judge", "tests.conformance.deployment")

from tests.conformance.bank import Bank  # noqa: E402
from tests.conformance.deployment import Deployment  # noqa: E402
from tests.conformance.judge import Judge  # noqa: E402
from tests.conformance.validator import MODES, Validator  # noqa: E402


@pytest.fixture(scope="session", params=MODES)
def installed(request, tmp_path_factory):
    """One validator for each consensus mode. It may not be running."""
    validator = Validator(tmp_path_factory.mktemp(request.param), request.param)
    yield validator
    validator.kill()


@pytest.fixture(scope="module")
def validator(installed):
    """Running, on a ledger that earlier modules may have used and pruned."""
    if not installed.process:
        installed.reset()
    return installed


@pytest.fixture(scope="module")
def bank(validator):
    return Bank(validator)


@pytest.fixture(scope="module")
def judge(validator, bank):
    return Judge(validator, bank.opened_slot)


@pytest.fixture
def deploy(tmp_path_factory, receiver):
    """Make a `Deployment`, from its node and address on, that ends with the test."""
    with ExitStack() as deployments:
        yield lambda *args, **options: deployments.enter_context(
            Deployment(tmp_path_factory.mktemp("reeflog"), receiver, *args, **options)
        )
