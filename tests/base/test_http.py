import base64
import gzip
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from reeflog.base.http import NoReply, Poster, parse_retry_after


class Echo(BaseHTTPRequestHandler):
    """Answers with the Authorization header and then the body a thousand times, compressed."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        reply = gzip.compress(self.headers.get("Authorization", "").encode() + body * 1000)
        self.send_response(200)
        self.send_header("Content-Encoding", "gzip")
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        yield server
        server.shutdown()


def serve(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server.server_port


def test_a_password_in_the_url_is_sent_and_a_compressed_reply_is_cut_at_the_limit(server):
    poster = Poster(f"http://user:word@127.0.0.1:{serve(server)}", 60, body_max_bytes=100)
    assert poster.post(b"").body == b"Basic " + base64.b64encode(b"user:word")
    reply = poster.post(b"x" * 1000)
    assert (reply.cut, len(reply.body)) == (True, 101)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the certificate")
def test_tls_checks_the_issuer_and_the_name(server, tmp_path, monkeypatch):
    key, cert = tmp_path / "key.pem", tmp_path / "cert.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert)
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    port = serve(server)

    def post(host):
        return Poster(f"https://{host}:{port}/SECRET", 60, 100).post(b"")

    with pytest.raises(NoReply, match=r"self.signed") as failure:
        post("127.0.0.1")
    assert "SECRET" not in str(failure.value)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(cert))
    assert post("127.0.0.1").status == 200
    with pytest.raises(NoReply, match="mismatch"):
        post("localhost")


@pytest.mark.parametrize(
    ("header", "wait_s"),
    [
        *[("2", 2), ("1.5", 1.5), ("Thu, 01 Jan 1970 00:01:40 GMT", 40), ("9" * 400, 3600)],
        *[("", 0), ("-1", 0), ("nan", 0), ("soon", 0)],
    ],
)
def test_retry_after(header, wait_s):
    assert parse_retry_after(header, now=60) == wait_s


@pytest.mark.parametrize("date", ["Thu Jan  1 00:01:40 1970", "Thu, 01 Jan 1970 00:01:40 -0000"])
def test_a_retry_after_date_without_a_zone_is_not_local_time(date, monkeypatch, request):
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        assert parse_retry_after(date, now=60) == 40
