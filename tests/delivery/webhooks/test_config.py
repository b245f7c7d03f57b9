import json

import pytest

from reeflog.delivery.webhooks.config import TARGETS_MAX, load_targets
from tests.delivery.webhooks.support import events

SECRET = "s3cret-value"
KEY = "k3y-in-the-url"


def refusal(desk, command="push"):
    ran = desk.run(command)
    assert (ran.code, ran.out) == (1, "")
    assert ran.err.startswith("reeflog: error: ")
    assert ran.err.count("\n") == 1
    assert str(desk.config) in ran.err
    assert SECRET not in ran.err
    assert KEY not in ran.err
    return ran.err


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"url": f"ftp://127.0.0.1/{KEY}"}, "url 'ftp://127.0.0.1/...' cannot be dialled"),
        ({"url": f"127.0.0.1/?key={KEY}"}, "must start with http://"),
        ({"url": f"http://:80/{KEY}"}, "no valid host"),
        ({"url": f"http://127.0.0.1:99999/{KEY}"}, "127.0.0.1:99999"),
        ({"url": f"http://127.0.0.1/a b/{KEY}"}, "a space"),
        ({"url": f"http://127.0.0.1/é/{KEY}"}, "not ASCII"),
        ({"url": f"http://127.0.0.1/#{KEY}"}, "never be sent"),
        ({"id": ""}, "id ''"),
        ({"id": " a"}, "id ' a'"),
        ({"id": "\ta"}, "id '\ta'"),
        ({"id": "a\r\nX: y"}, r"id 'a\r\nX: y'"),
        ({"id": "a\n"}, r"id 'a\n'"),
        ({"id": "a\x7f"}, r"id 'a\x7f'"),
        ({"id": "注文"}, "id '注文'"),
        ({"id": "a" * 201}, "1 to 200"),
        ({"id": 7}, "id is not valid"),
        ({"id": "good"}, "id 'good' is given twice"),
        ({"secret": ""}, "secret is empty"),
        ({"secret": " "}, "secret is empty"),
        ({"secret": [SECRET]}, "secret is not valid"),
        ({"secret": "${REEFLOG_TEST_UNSET}"}, "${REEFLOG_TEST_UNSET}, which is unset"),
        ({"secret": SECRET}, "'good' and 'bad' have one secret for two URLs"),
        ({"timeout_ms": 0}, "timeout_ms = 0"),
        ({"timeout_ms": 3_600_001}, "timeout_ms = 3600001"),
        ({"timeout_ms": 1.5}, "timeout_ms = 1.5"),
        ({"dead_letter_after": -1}, "dead_letter_after = -1"),
        ({"dead_letter_after": 2.5}, "dead_letter_after = 2.5"),
        ({"dead_letter_after": True}, "dead_letter_after = true"),
        ({"dead_letter_after": 2**63}, f"dead_letter_after = {2**63}"),
        ({"timeout": 5}, "unknown key 'timeout'; did you mean timeout_ms?"),
        ({"secrte": SECRET}, "unknown key 'secrte'"),
        ({"batch": 0}, "batch = 0"),
        ({"batch": 1001}, "batch = 1001"),
        ({"start": "soon"}, "start = 'soon'"),
        ({"start": 0}, "start = 0"),
        ({"filter": {"outcom": "failed"}}, "filter: unknown key 'outcom'"),
        ({"filter": {"outcome": "maybe"}}, "outcome 'maybe'"),
        ({"filter": {"address": "1" * 32}}, "does not watch it"),
        ({"filter": {"address": ["abc"]}}, "filter by 'abc'"),
        ({"filter": {"event": ["Paid"]}}, "needs the program's IDL"),
        ({"idl": "absent.json"}, "cannot read IDL"),
        ({"previous_secret": SECRET}, "set standard_webhooks"),
        ({"standard_webhooks": True}, "secret must be whsec_"),
        (
            {"standard_webhooks": True, "secret": "whsec_AAAA", "previous_secret": SECRET},
            "previous_secret must be whsec_",
        ),
    ],
)
def test_a_bad_target_is_refused_before_any_is_sent_to(desk, hook, change, words):
    desk.fill(1)
    bad = hook.target(id="bad", url=f"{hook.url}?other") | change
    desk.configure(hook.target(id="good", secret=SECRET), bad)
    said = refusal(desk)
    assert "target 2" in said
    assert words in said
    assert not hook.requests()
    assert not desk.db.rows("SELECT * FROM webhook_targets")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "syntax error"),
        ('{"targets": [\r\n{},\r\n]}', "line 3"),
        ("[]", "must be a table"),
        ("{}", "key targets is missing"),
        ('{"target": []}', "did you mean targets?"),
        (f'{{"targets": "{SECRET}"}}', "targets is not valid"),
        (f'{{"targets": ["{SECRET}"]}}', "target 1 must be a table"),
        ('{"targets": [{"id": "a", "secret": "b"}]}', "key url is missing"),
        ('{"targets": [{"id": "a", "id": "b"}]}', "given twice"),
        (json.dumps({"targets": [{}] * (TARGETS_MAX + 1)}), f"the most is {TARGETS_MAX}"),
    ],
)
def test_a_bad_file_is_refused(desk, text, words):
    desk.config.write_text(text)
    assert words in refusal(desk)


@pytest.mark.parametrize("command", ["push", "status"])
def test_a_known_id_keeps_its_url_and_its_channel(desk, hook, command):
    desk.push()
    desk.configure(hook.target(url="https://127.0.0.1:1"))
    assert f"{hook.url.removesuffix(hook.name)}..., not https://127.0.0.1:1;" in refusal(
        desk, command
    )
    desk.configure(hook.target(url=f"{hook.url}?key={KEY}"))
    assert "differ in a part that is not shown" in refusal(desk, command)
    desk.configure(hook.target(settled=True))
    assert "the events channel, not settled; use a new id" in refusal(desk, command)


def test_a_file_as_people_save_it_reads_like_a_clean_one(desk, hook, monkeypatch):
    clean = load_targets(str(desk.config), desk.db)
    monkeypatch.setenv("HOOK_SECRET", hook.secret)
    url = f" {hook.url.replace('http', 'HTTP')} "
    target = {"ID": f"{hook.name} ", "Url": url, "secret": "${HOOK_SECRET}", "timeout-ms": 5000}
    text = json.dumps({"Targets": [target]}, indent=2).replace("\n", "\r\n")
    desk.config.write_bytes(text.encode("utf-8-sig"))
    assert load_targets(str(desk.config), desk.db) == clean
    assert hook.secret not in repr(clean)


def test_an_inner_tab_and_one_secret_for_one_url_are_allowed(desk, hook):
    desk.configure(hook.target(id="a\tb"), hook.target(id="../c: d"))
    desk.fill(1)
    desk.push()
    assert hook.accepted() == events(1, 1)
    names = {each.headers["x-reeflog-event-id"] for each in hook.requests()}
    assert names == {"a\tb:event:1", "../c: d:event:1"}


def test_no_targets_is_nothing_to_do(desk):
    desk.configure()
    assert desk.expect(0, "push")["targets"] == []
