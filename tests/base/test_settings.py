import click
import pytest

from reeflog.base.errors import Refused
from reeflog.base.settings import MAINNET_RPC, Options, load_settings
from reeflog.cli.daemon import start

TWO = """\
seal_every = 3
accounts = true

[[endpoint]]
name = "primary"
rpc = "https://rpc.test/?api-key=${RPC_KEY}"
ws = "wss://rpc.test/?api-key=${RPC_KEY}"
calls_per_second = 10

[[endpoint]]
rpc = "http://127.0.0.1:8899"
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("RPC_KEY", "SECRET")

    def load(text, **flags):
        path = tmp_path / "reeflog.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_settings(str(path), **flags)

    return load


def test_endpoints_keep_their_order_and_a_flag_wins(load):
    settings = load(TWO, seal_every=0, accounts=False)
    assert [(each.name, each.ws) for each in settings.endpoints] == [
        ("primary", "wss://rpc.test/?api-key=SECRET"),
        ("endpoint-2", None),
    ]
    assert (settings.seal_every, settings.accounts, settings.reorg_every) == (0, True, 60)
    assert "SECRET" not in repr(settings)


def test_every_flag_of_start_is_a_setting():
    names = {param.name for param in start.params if isinstance(param, click.Option)}
    assert names - set(Options.__struct_fields__) == {"path", "rpc", "ws", "grpc"}


@pytest.mark.parametrize(
    ("flags", "ws"),
    [
        ({"rpc": "http://127.0.0.1:8899"}, "ws://127.0.0.1:8900"),
        ({"rpc": "https://node.test:8443/key?a=b"}, "wss://node.test:8443/key?a=b"),
        ({"rpc": "http://[::1]:8899/"}, "ws://[::1]:8900/"),
        ({"rpc": "http://node.test", "grpc": "http://node.test:10000"}, None),
    ],
)
def test_a_given_rpc_derives_its_socket_and_never_borrows_one(load, flags, ws):
    [endpoint] = load(TWO, **flags).endpoints
    assert (endpoint.rpc, endpoint.ws) == (flags["rpc"], ws)


def test_the_default_is_the_public_endpoint():
    assert [each.rpc for each in load_settings().endpoints] == [MAINNET_RPC]


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + TWO.encode(),
        TWO.replace("\n", "\r\n"),
        TWO.replace("seal_every", "Seal-Every").replace("[[endpoint]]", "[[Endpoint]]"),
        TWO.replace('"https:', '" HTTPS:').replace('8899"', '8899 "'),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(load, saved):
    assert load(saved) == load(TWO)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("seal_evry = 1", "unknown key 'seal_evry'; did you mean seal_every?"),
        ("seal_every = -1", "seal_every = -1 is not valid"),
        ("seal_every = 1.5", "seal_every = 1.5 is not valid"),
        ("seal_every = true", "seal_every = true is not valid"),
        ("seal_every = 1\nSEAL_EVERY = 2", "seal_every is given twice"),
        ("# nothing\n", "sets nothing"),
        ("a = 1\nb = ", "syntax error"),
        ("program = 'nope'", "32 bytes of base58"),
        ("rpc = 'ftp://rpc.test/SECRET'", "must start with http://"),
        ("rpc = 'http://rpc.test/${UNSET_KEY}'", "${UNSET_KEY}, which is unset"),
        ("token = ['SECRET']", "token is not valid"),
        ("rpc = 'http://rpc.test'\n" + TWO, "stands beside [[endpoint]]"),
        (TWO + "name = 'primary'", "two endpoints are named primary"),
        (TWO + "batch = 0", "endpoint 2: batch = 0"),
        (TWO + "calls_per_second = nan", "calls_per_second"),
        ("[[endpoint]]\nname = 'x'", "key rpc is missing"),
        (TWO.encode("utf-16"), "save it as UTF-8"),
        ("a = " + "[" * 100_000, "nests deeper than 64"),
        ("a." * 400_000 + "a = 1", "nests deeper than 64"),
        ("#" * 2**21, "larger than"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_refused_by_name(load, text, words):
    with pytest.raises(Refused) as refused:
        load(text)
    assert words in str(refused.value)
    assert "reeflog.toml" in str(refused.value)
    assert "SECRET" not in str(refused.value)
