"""Tokens, TLS, limits, and what a start refuses."""

import asyncio
import json
import re
import subprocess

import pytest
import requests
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from reeflog import Mailbox, Refused
from reeflog.api import gate
from reeflog.api.app import BODY_MAX_BYTES
from tests.api.support import READ, WRITE, Client, serving
from tests.support.shelf import assert_refused, needs
from tests.support.stack import REEFLOG, toml
from tests.support.waiting import until


def routes(client):
    """Every method and path of the application, with None for a WebSocket's method."""
    return [
        (method, re.sub("{.*?}", "x", route.path))
        for route in client.server.app.routes
        for method in (route.methods if route.scope_type == "http" else [None])
    ]


def status_of(client, method, path, token, query=""):
    if method:
        return client.call(method, path, token=token).status_code
    return asyncio.run(handshake_status(client.socket_url(f"token={token or ''}{query}")))


async def handshake_status(url):
    # The threaded client reads and writes one TLS socket at once, and now and then hangs on it.
    try:
        async with connect(url, proxy=None):
            return 101
    except InvalidStatus as refusal:
        assert json.loads(refusal.response.body)["message"]
        return refusal.response.status_code


@pytest.mark.parametrize("token", [None, WRITE[:-1], WRITE + "0", "é" * 20])
def test_every_route_but_the_openapi_file_refuses_a_missing_or_wrong_token(quiet, token):
    assert len(routes(quiet)) > 12
    let_in = {
        path for method, path in routes(quiet) if status_of(quiet, method, path, token) != 401
    }
    assert let_in == {"/openapi.json"}


def test_every_write_refuses_a_read_token_and_no_read_does(quiet):
    refused = {each for each in routes(quiet) if status_of(quiet, *each, READ) in (401, 403)}
    assert refused == {each for each in routes(quiet) if each[0] not in ("GET", "OPTIONS", None)}
    assert {method for method, _ in refused} == {"PUT", "PATCH", "DELETE"}
    assert status_of(quiet, None, "", READ, "&consumer=bot") == 403
    assert status_of(quiet, None, "", WRITE, "&consumer=bot") == 101


def test_only_a_socket_takes_its_token_from_the_url(quiet):
    assert quiet.refusal("GET", f"/v1/status?token={READ}", token=None)["status"] == 401
    assert READ not in quiet.refusal("GET", f"/v1/events?limit=x&token={READ}")["message"]


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("GET", "/v1/event", 404, "/openapi.json"),
        ("POST", "/v1/events", 405, "method"),
        ("GET", "/v1/events?adress=x", 400, "did you mean address?"),
        ("GET", "/v1/events?limit=1&limit=2", 400, "give it once"),
        ("GET", "/v1/events?limit=1001", 400, "<= 1000"),
        ("GET", "/v1/events?wait=61", 400, "<= 60"),
        ("GET", "/v1/events?wait=nan", 400, "wait"),
        ("GET", "/v1/events?after=7", 400, "after is not a cursor"),
        ("GET", "/v1/events?" + "&event=x" * 101, 400, "<= 100"),
        ("GET", "/v1/events?outcome=null", 422, "succeeded or failed"),
        ("GET", "/v1/events?address=x", 422, "32 bytes"),
        ("GET", "/v1/events?event=Swap", 422, "IDL"),
        ("GET", "/v1/events?idl=../idl.json", 404, "api_idls"),
        ("PATCH", "/v1/addresses", 400, "the body is missing"),
    ],
)
def test_a_mistake_is_json_that_names_the_cause(quiet, method, path, status, words):
    problem = quiet.refusal(method, path)
    assert problem["status"] == status and words in problem["message"], problem


@pytest.mark.parametrize("query", ["&consumr=bot", "&consumer=", "&consumer=a.b"])
def test_a_socket_refuses_a_name_that_would_not_resume(quiet, query):
    assert status_of(quiet, None, "", WRITE, query) == 400


def test_a_large_body_is_refused(quiet):
    body = {"remove": ["x" * BODY_MAX_BYTES]}
    assert quiet.refusal("PATCH", "/v1/addresses", body)["cause"] == "too_large"


def test_past_the_limit_of_connections_a_request_is_refused_until_one_ends(api, monkeypatch):
    monkeypatch.setattr(gate, "CONNECTIONS_MAX", 2)
    with api.socket(), api.stream("/v1/events"):
        assert api.refusal("GET", "/v1/status")["cause"] == "busy"
        assert status_of(api, None, "", READ) == 429
    with api.socket():
        until(lambda: api.call("GET", "/v1/status").ok)


@pytest.mark.parametrize(
    ("options", "flags", "words"),
    [
        ({"hydrators": 1}, [], "no token is set"),
        ({"hydrators": 1}, ["--no-token", "--listen", "0.0.0.0:0"], "loopback only"),
        ({"api_read_tokens": [READ]}, ["--no-token"], "keep one"),
        ({"api_read_tokens": ["sesame"]}, [], "at least 16"),
        ({"api_read_tokens": "sesame"}, [], "api_read_tokens is not valid"),
        ({"api_read_tokens": [READ]}, ["--tls-key", "key.pem"], "needs both"),
        ({"api_read_tokens": [READ]}, ["--tls-key=no", "--tls-certificate=no"], "PEM"),
        ({"api_read_tokens": [READ]}, ["--idl", "none.json"], "none.json"),
    ],
)
def test_a_start_is_refused(shelf, monkeypatch, options, flags, words):
    monkeypatch.setattr("reeflog.api.server.Signals", lambda: None)
    settings = shelf.directory / "reeflog.toml"
    settings.write_text(toml(options))
    ran = shelf.run("serve", "--settings", settings, *flags)
    assert_refused(ran, words)
    assert "sesame" not in ran.err


def test_without_a_token_only_loopback_is_served_and_no_web_page(shelf):
    with serving(shelf.path, api_no_token=True, api_read_tokens=(), api_write_tokens=()) as api:
        assert api.call("GET", "/v1/status", token=None).ok
        for header in ({"Host": "example.com"}, {"Origin": "https://example.com"}):
            assert api.refusal("GET", "/v1/status", token=None, headers=header)["status"] == 403


@needs("openssl")
def test_the_command_serves_tls_prints_no_token_and_ends_with_its_journal(shelf, monkeypatch):
    certificate, key = shelf.directory / "certificate.pem", shelf.directory / "key.pem"
    make = (
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=x -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([*make.split(), "-out", certificate, "-keyout", key], capture_output=True)
    monkeypatch.setenv("REEFLOG_API_TOKEN", WRITE)
    flags = [
        "--db",
        shelf.path,
        "--listen",
        "0",
        "--tls-certificate",
        certificate,
        "--tls-key",
        key,
    ]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([*REEFLOG, "serve", *flags], **output) as server:
        try:
            url = server.stdout.readline().split()[-1]
            with pytest.raises(Refused, match="REQUESTS_CA_BUNDLE"):
                Mailbox(url)
            for name in ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"):
                monkeypatch.setenv(name, str(certificate))
            assert Mailbox(url).journal_id == shelf.mailbox.journal_id
            assert status_of(Client(url), None, "", WRITE) == 101
            assert status_of(Client(url), None, "", READ) == 401
            assert requests.get(f"{url}/nowhere?token={WRITE}").status_code == 401
            shelf.remove()
            assert server.wait(60) == 1
        finally:
            server.kill()
        [said] = server.stdout.read().splitlines()
        assert "was moved or replaced" in said
