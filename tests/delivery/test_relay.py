"""The relay against a real nats-server, on loopback."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

import pytest

from reeflog.journal.locks import writer_lock
from tests.decoding.support import current
from tests.delivery.test_items import paying
from tests.support.journals import notified, whole
from tests.support.payments import payment, watch_wallets
from tests.support.shelf import assert_refused, column, needs
from tests.support.stack import REEFLOG
from tests.support.waiting import until

nats = pytest.importorskip("nats", reason="the nats extra is not installed")
pytestmark = needs("nats-server")

SUBJECT, STREAM = "chain.events", "chain_events"
PASSWORD = "open@sesame"


class Server:
    def __init__(self, directory):
        self._directory = directory
        # Bound but not listening, which keeps the port ours while the server is down.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        self.url = f"nats://bot:open%40sesame@127.0.0.1:{self.port}"

    def start(self, jetstream=True):
        log = self._directory / "nats.log"
        log.write_text("")
        flags = ["-a", "127.0.0.1", "-p", str(self.port), "--user", "bot", "--pass", PASSWORD]
        flags += ["-l", log, *(["-js", "-sd", self._directory] if jetstream else [])]
        self.process = subprocess.Popen(["nats-server", *flags])
        until(lambda: "Server is ready" in log.read_text(), log.read_text)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.kill()
        self._reserved.close()

    def call(self, action):
        async def session():
            url = f"nats://127.0.0.1:{self.port}"
            async with await nats.connect(url, user="bot", password=PASSWORD) as client:
                return await action(client.jetstream(timeout=60))

        return asyncio.run(session())

    def count(self):
        with suppress(nats.js.errors.NotFoundError):
            return self.call(lambda js: js.stream_info(STREAM)).state.messages
        return 0

    def messages(self):
        async def read(js):
            total = (await js.stream_info(STREAM)).state.messages
            reader, found = await js.pull_subscribe(SUBJECT), []
            while len(found) < total:
                batch = await reader.fetch(min(total - len(found), 1000), timeout=60)
                found += batch
                for message in batch:
                    await message.ack()
            return found

        return self.call(read)

    def rows(self):
        return [json.loads(message.data) for message in self.messages()]

    def story(self):
        return [(row["type"], row["seq"]) for row in self.rows()]


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path)
    server.start()
    yield server
    server.close()


@pytest.fixture
def relay(shelf, server):
    """Run `relay --once` in this process, and give the signals back afterwards."""

    def run(*flags, code=0, url=server.url):
        ran = shelf.run("relay", "--nats", url, "--subject", SUBJECT, "--once", *flags)
        assert ran.code == code, ran
        assert "sesame" not in ran.out + ran.err
        return ran

    handlers = {n: signal.getsignal(n) for n in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)}
    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


def events(*seqs):
    return [("event", seq) for seq in seqs]


def test_rows_go_out_in_order_with_each_retraction_before_its_replacement(shelf, server, relay):
    shelf.fill(2)
    assert relay().json["published"] == 2
    shelf.fill(2)
    shelf.retract(4)
    shelf.retract(1, whole("s1", 110))
    done = relay().json

    assert (done["cursor"], done["reorg_cursor"], done["duplicates"]) == (5, 2, 0)
    assert server.story() == [*events(1, 2), ("reorg", 1), *events(3, 4), ("reorg", 4), *events(5)]
    last = server.messages()[-1]
    row = {**shelf.tail()[-1], "type": "event"}
    assert last.data.decode() == json.dumps(row, sort_keys=True, separators=(",", ":"))
    assert last.headers["Nats-Msg-Id"] == f"{shelf.mailbox.journal_id}:events:5"
    assert relay().json["published"] == 0


def test_a_repeat_is_not_stored_and_lets_nothing_overtake_a_retraction(shelf, server, relay):
    shelf.fill(4)
    relay()
    shelf.retract(2, whole("s2", 110))
    assert relay("--after", 0).json["duplicates"] == 4
    assert server.story() == [*events(1, 2, 3, 4), ("reorg", 2), *events(5)]


def test_nothing_passes_a_message_that_the_stream_refuses(shelf, server, relay):
    config = {"name": STREAM, "subjects": [SUBJECT]}
    server.call(lambda js: js.add_stream(**config, max_msg_size=2000))
    shelf.fill(2)
    shelf.hear(notified("large", 103, ["x" * 3000]))
    shelf.fill(2)
    assert "message size exceeds" in relay(code=3).err
    assert server.story() == events(1, 2)

    server.call(lambda js: js.update_stream(**config))
    shelf.hear(notified("huge", 106, ["x" * 2**20]))
    shelf.fill(1)
    assert "raise the server's max_payload" in relay(code=3).err
    assert server.story() == events(1, 2, 3, 4, 5)


def test_a_stranger_on_the_stream_costs_a_retry_and_no_message(server):
    from reeflog.delivery.nats import jetstream

    messages = [jetstream.Message(f"id{n}", b"%d" % n) for n in range(3)]

    async def interfere(js):
        async with jetstream.connect(server.url, SUBJECT) as stream:
            await js.publish(SUBJECT, b"null")  # The second message now has the right sequence.
            with pytest.raises(jetstream.Unpublished, match="another publisher"):
                await stream.append(messages)
        async with jetstream.connect(server.url, SUBJECT) as stream:
            await stream.append(messages)

    server.call(interfere)
    assert server.rows() == [None, 0, 1, 2]


def test_the_settled_channel_carries_rollbacks_and_no_other_retraction(shelf, server, relay):
    shelf.hear(notified("phantom", 500))
    shelf.retract(1)
    shelf.add_settled(2)
    relay("--settled")
    shelf.retract(3)
    assert relay("--settled").json["cursor"] == 2
    assert server.story() == [*events(2, 3), ("reorg", 3)]
    assert_refused(relay(code=1), "another channel")


def test_it_holds_at_an_owed_payload(shelf, server, relay):
    shelf.hear(notified("a", 101), notified("bare", 102, logs=None), notified("c", 103))
    assert "HELD at seq 2 bare" in relay(code=3).err
    assert server.story() == events(1)


def test_transfers_are_those_of_tail_and_wait_for_the_envelope(shelf, server, relay):
    watch_wallets(shelf)
    shelf.hear(payment("a", 101), notified("b", 102))
    assert "its envelope is owed" in relay("--transfers", code=3).err
    [row] = server.rows()
    assert row == shelf.run("tail", "--transfers").rows[0] | {"type": "event"}
    assert (len(row["entries"]), row["memos"]) == (3, ["inv-7"])


def test_rows_are_filtered_by_their_items(shelf, server, relay):
    (idl := shelf.directory / "shop.json").write_text(json.dumps(current()))
    shelf.hear(paying("a", 101, 1), paying("b", 102, 5), paying("c", 103, 2))
    relay("--idl", idl, "--instruction", "pay_now", "--where", "amount>2")
    assert column(server.rows(), "signature") == ["b"]


def test_pruning_waits_for_it_until_it_is_forgotten(shelf, relay):
    shelf.add_settled(2)
    relay()
    shelf.add_settled(2)
    assert shelf.prune(code=3)["held_by"] == f"seq 3 is still owed to relay {SUBJECT}"
    assert_refused(shelf.run("relay", "--forget", "typo"), f"it has {SUBJECT}")
    assert shelf.run("relay", "--forget", SUBJECT).code == 0
    assert shelf.prune()["pruned_through_seq"] == 4


def test_after_a_restore_no_new_event_is_taken_for_a_duplicate(shelf, server, relay):
    shelf.fill(1)
    backup = shelf.backup()
    shelf.hear(notified("lost", 102))
    relay()
    shelf.restore(backup)
    shelf.hear(notified("new", 103))
    relay()
    assert column(server.rows(), "signature") == ["s1", "lost", "new"]


def test_a_server_that_cannot_be_used_is_named_and_holds_no_pruning(shelf, server, relay):
    shelf.add_settled(1)
    wrong = server.url.replace("open", "close")
    assert "Authorization Violation" in relay(code=3, url=wrong).err
    server.kill()
    assert f"cannot publish to nats://127.0.0.1:{server.port}" in relay(code=3).err
    server.start(jetstream=False)
    assert "start the server with -js" in relay(code=3).err
    assert shelf.prune()["pruned"] == 1


def test_bad_flags_and_a_missing_extra_are_refused(shelf, server, relay, monkeypatch):
    monkeypatch.delenv("REEFLOG_NATS_URL", raising=False)
    assert_refused(shelf.run("relay"), "--nats")
    assert_refused(relay(code=1, url=server.url.replace("nats:", "http:")), "nats://")
    assert_refused(relay("--name", "a.*", code=1), "--name")
    monkeypatch.setitem(sys.modules, "nats", None)
    assert_refused(relay(code=1), "pip install 'reeflog[nats]'")


def test_killing_the_server_and_the_relay_loses_and_repeats_nothing(shelf, server, relay):
    said = shelf.directory / "relay.err"
    command = [*REEFLOG, "relay", "--db", shelf.path, "--nats", server.url, "--subject", SUBJECT]

    def fill(count):
        with writer_lock(shelf.path) as lock:
            assert lock.acquire(wait_s=60)
            shelf.fill(count)

    with ExitStack() as processes, said.open("wb") as err:

        def spawn():
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=err)
            processes.enter_context(process)
            processes.callback(process.kill)
            return process

        fill(4000)
        first = spawn()
        until(server.count, said.read_text)
        server.process.send_signal(signal.SIGSTOP)  # So that it is sure to die with work left.
        fill(1000)
        server.kill()
        until(lambda: "trying again" in said.read_text())
        server.start()
        until(lambda: server.count() == 5000, said.read_text)

        fill(4000)
        until(lambda: server.count() > 5000, said.read_text)
        first.kill()
        fill(1000)
        second = spawn()
        until(lambda: server.count() == 10_000, said.read_text)
        assert_refused(relay(code=1), "is running")
        second.terminate()
        assert (json.loads(second.communicate()[0])["cursor"], second.returncode) == (10_000, 0)

    assert server.story() == events(*range(1, 10_001))
    assert "sesame" not in said.read_text()
    assert "Traceback" not in said.read_text()
