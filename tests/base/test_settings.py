import click
import msgspec
import pytest

from reeflog.base.configfile import to_struct
from reeflog.base.errors import Refused
from reeflog.base.settings import MAINNET_RPC, Options, load_settings
from reeflog.cli import flags
from reeflog.cli.daemon import start
from reeflog.simnet import PROGRAM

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


def test_a_choice_may_be_in_any_letter_case(load):
    assert load("audit = ' Blocks '").audit == "blocks"
    assert flags.AUDIT("BLOCKS") == "blocks"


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
        ("audit = 'block'", "audit = 'block' is not valid: give index or blocks"),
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


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TWO + "Reorg-Every = 3", "reorg_every is a setting of the whole file, but stands below"),
        ("[endpoint]\nrpc = 'http://a.test'", "single brackets; write [[endpoint]]"),
        *((TWO.encode(each), "is UTF-16") for each in ("utf-16", "utf-16-le", "utf-16-be")),
        ("'a'." * 100_000 + "a = 1", "nests deeper"),
        ('a = "' + '\\"' * 100_000, "syntax error"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_refusal_names_the_true_cause(load, text, words):
    with pytest.raises(Refused) as refused:
        load(text)
    assert words in str(refused.value)


def test_dots_in_a_comment_or_a_value_are_no_nesting(load):
    dots = "." * 300
    assert load(f"# {dots}\nevent_log = 'a{dots}'  # it's {dots}\n{TWO}").event_log == f"a{dots}"


def test_a_line_ending_is_no_part_of_a_variable_or_a_flag(monkeypatch):
    class Target(msgspec.Struct):
        secret: str

    monkeypatch.setenv("SECRET", " s3cret\r")
    assert to_struct({"secret": "${SECRET}"}, Target, "here", ["secret"]).secret == " s3cret"
    assert flags.ADDRESS.convert(f"{PROGRAM}\r", None, None) == PROGRAM
    assert flags.HTTP_URL.convert("http://a.test\r", None, None) == "http://a.test"
    assert flags.COUNT.convert("5\r", None, None) == 5
