"""`address add`, `remove` and `list`, and files as people save them."""

import re

import pytest

from reeflog.base.errors import Refused, StorageError
from reeflog.journal.locks import daemon_lock
from reeflog.messages.commands import Watch
from reeflog.pipeline.addresses import edit
from reeflog.runtime.client import JournalClient
from reeflog.simnet import PROGRAM, address
from tests.support.stack import run, run_process

ANN, BOB, CAT = sorted(map(address, ("ann", "bob", "cat")))


@pytest.fixture
def db(tmp_path):
    path = tmp_path / "reeflog.db"
    assert run("init", "--since-slot", 100, "--db", path).code == 0
    return path


def command(db, *args):
    return run("address", *args, "--db", db)


def add_file(db, content, *flags):
    path = db.with_name("wallets.csv")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return command(db, "add", "--file", path, *flags)


def listed(db, key="label"):
    return {each["address"]: each[key] for each in command(db, "list").json["addresses"]}


def test_a_journal_needs_no_program(db):
    assert run("status", "--db", db).json["program"] is None
    assert run("tail", "--db", db).code == 0
    assert run("init", "--db", db).code == 0
    assert "no one program" in run("init", "--program", PROGRAM, "--db", db).err


def test_adding_is_idempotent_and_only_widens(db):
    reply = command(db, "add", "--wallet", ANN, BOB, ANN, "--label", "shop", "--mint", CAT).json
    assert reply == {"added": 2, "already": 0, "origin_slot": 100, "program": None}
    assert command(db, "add", ANN, CAT).json == reply | {"added": 1, "already": 1}
    assert listed(db) == {ANN: "shop", BOB: "shop", CAT: None}
    assert listed(db, "wallet") == {ANN: True, BOB: True, CAT: False}

    assert command(db, "add", "--wallet", ANN, CAT, "--mint", BOB).json["added"] == 1
    assert command(db, "add", "--wallet", BOB).json["already"] == 1
    assert listed(db, "mints") == {ANN: [BOB, CAT], BOB: None, CAT: [BOB]}


def test_one_bare_address_is_answered_with_the_list_as_well(db):
    assert [each["address"] for each in command(db, "add", ANN).json["addresses"]] == [ANN]
    assert command(db, "remove", ANN).json["addresses"] == []
    assert "does not watch" in command(db, "remove", ANN).err


def test_the_list_is_paged_and_many_are_removed_at_once(db):
    command(db, "add", ANN, BOB, CAT)
    first = command(db, "list", "--limit", 2).json
    last = command(db, "list", "--limit", 2, "--after", first["next_after"]).json
    assert [each["address"] for each in first["addresses"] + last["addresses"]] == [ANN, BOB, CAT]
    assert (first["total"], last["next_after"]) == (3, None)

    reply = command(db, "remove", ANN, BOB, PROGRAM).json
    assert (reply["removed"], reply["absent"], list(listed(db))) == (2, 1, [CAT])


@pytest.mark.parametrize(
    "content",
    [
        f"{ANN}\n{BOB},Zoë's shop",
        f"\ufeffAddress,Label\r\n{ANN},\r\n\r\n,\r\n {BOB} , Zoë's shop ,,\r\n",
        f'"wallet";"name"\r"{ANN}";""\r"{BOB}";"Zoë\'s shop"\r',
        f"sep=;\nid;Wallet;Label;note\n1;{ANN}\n2;{BOB};Zoë's shop;checked\n",
        f"customer,wallet_address\n,{ANN}\nZoë's shop,{BOB}\n,{BOB}\n",
        f"Name, first name;Wallet\n;{ANN}\nZoë's shop;{BOB}\n",
        f"Deposit wallets, December\n# 2 rows\n\naddress;label\n{ANN};\n{BOB};Zoë's shop\n",
        f"Wallets,\nlabel,address\n,{ANN}\nZoë's shop,{BOB}\n",
        f"note,label,address\nsep=,,{ANN}\nsep=,Zoë's shop,{BOB}\n",
        f"{ANN}\t\r\n{BOB}\tZoë's shop\r\n".encode("utf-16"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(db, content):
    assert add_file(db, content).json["added"] == 2
    assert listed(db) == {ANN: None, BOB: "Zoë's shop"}


@pytest.mark.parametrize(
    ("content", "refusal"),
    [
        (f"{ANN}\n\n{BOB[:-3]}\n", "line 3: .* is not an address"),
        (f"{BOB[:-3]}\n{ANN}\n", "line 1: .* is not an address"),
        (f"Title\naddress\n{BOB[:-3]}\naddress\n{ANN}\n", "line 3: .* is not an address"),
        (f'address,label,note\n{ANN},a,"x\n{BOB},b,y"\n', f"line 3: {BOB} is within quotes"),
        (f"{ANN},a\n{BOB},Smith, Bob\n", "line 2: 'Bob' is a column too many"),
        (f"{ANN},{BOB}\n", "line 1: the label .* is an address"),
        (f'{ANN},a\n{BOB},"open\n', "line 2: unexpected end"),
        (f"{ANN},a\n{BOB},b\n{ANN},c\n", "lines 1 and 3: .* has two labels"),
        (f"{ANN},a\x1b[2J\n", "line 1: .* control character"),
        (f"{ANN},a\n{BOB},Zoë\n".encode("cp1252"), "line 2: this is not UTF-8"),
        (f"owner,account\n{ANN},{BOB}\n", "line 1: 'owner' and 'account' may be the address"),
        ("address,label\n", "has no address"),
    ],
)
def test_one_bad_line_refuses_the_whole_file(db, content, refusal):
    ran = add_file(db, content)
    assert ran.code == 1
    assert re.search(refusal, ran.err), ran.err
    assert listed(db) == {}


def test_a_title_does_not_choose_the_delimiter(db):
    assert add_file(db, f"Deposits, December\naddress\tlabel\n{ANN}\t\n").json["added"] == 1


def test_a_dash_is_stdin(db):
    ran = run_process("address", "add", "--file", "-", "--db", db, input=f"{ANN},a\n")
    assert (ran.json["added"], listed(db)) == (1, {ANN: "a"})


def test_an_interrupted_import_is_completed_by_running_it_again(db, monkeypatch):
    monkeypatch.setattr(edit, "CHUNK_ADDRESSES", 2)
    commit = JournalClient.commit

    def fail_on_the_last(client, order):
        if CAT in order.addresses:
            raise StorageError("the disk is full")
        return commit(client, order)

    with monkeypatch.context() as broken:
        broken.setattr(JournalClient, "commit", fail_on_the_last)
        assert add_file(db, f"{CAT}\n{BOB}\n{ANN}\n").code == 2
    reply = add_file(db, f"{CAT}\n{BOB}\n{ANN}\n").json
    assert (reply["added"], reply["already"], list(listed(db))) == (1, 2, [ANN, BOB, CAT])


def test_past_500_only_a_running_index_audit_refuses_more(db):
    many = "\n".join(address(str(number)) for number in range(501))
    with daemon_lock(str(db)) as running:
        assert running.acquire()
        assert "--audit blocks" in add_file(db, many).err
    assert listed(db) == {}
    assert add_file(db, many).json["added"] == 501
    assert len(listed(db)) == 500


def test_the_index_audit_does_not_start_past_500(make_world):
    world = make_world()
    with JournalClient(world.path) as client:
        client.commit(Watch([address(str(number)) for number in range(500)]))
    with pytest.raises(Refused, match=r"has 501 addresses.*--audit blocks"):
        world.start_journal()
