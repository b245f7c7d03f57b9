import pytest

from reeflog.base import urls


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://node.test:8899", "https://node.test:8899"),
        ("https://user:SECRET@node.test/SECRET", "https://node.test/..."),
        ("https://node.test?user=me@SECRET", "https://node.test/..."),
        # Either side of such an @ may be the host, and the other a secret.
        ("https://hooks.test/team@SECRET/more", "https://..."),
        ("https://user:SEC/RET@node.test", "https://..."),
        # Here it is a password that was not percent-encoded, since no port reads so.
        ("https://user:SEC?RET@node.test", "https://..."),
        ("https://user:SEC#RET@node.test", "https://..."),
        ("https://[::1]:8899?user=me@SECRET", "https://[::1]:8899/..."),
    ],
)
def test_only_what_is_surely_the_host_is_shown(url, shown):
    assert urls.redact(url) == shown


def test_a_secret_that_holds_another_is_scrubbed_whole():
    url = "nats://worker:worker-hunter22@nats.test"
    assert urls.scrub("worker-hunter22 is wrong for worker", [url]) == "... is wrong for ..."
