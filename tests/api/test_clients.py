"""Other projects' programs against the server: Solana's libraries, TypeScript and a fuzzer."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from reeflog.simnet import Bank, Faults, Traffic, address
from tests.api.support import WRITE, require_npm_packages, serving, start_with_api
from tests.api.test_feeds import stir
from tests.support.journals import EXAMPLES, whole
from tests.support.recorded import RAYDIUM
from tests.support.stack import command_line

pytestmark = [pytest.mark.integration, pytest.mark.timeout(300)]

HERE = Path(__file__).parent
LIBRARIES = {
    "web3": ["node", HERE / "clients/web3.mjs"],
    "kit": ["node", HERE / "clients/kit.mjs"],
    "solana-py": [sys.executable, HERE / "clients/solana_py.py"],
}
COMMITMENTS = ("confirmed", "finalized")


def spawn(cleanup, command, **options):
    process = cleanup.enter_context(subprocess.Popen(command, **options))
    cleanup.callback(process.kill)
    return process


def listen(cleanup, directory, api, address):
    """Start each library as a consumer of that name."""
    require_npm_packages(HERE / "clients")
    for name, command in LIBRARIES.items():
        with (directory / f"{name}.jsonl").open("w") as out:
            url = api.socket_url(f"token={WRITE}&consumer={name}")
            spawn(cleanup, [*command, url, address], stdout=out)


def heard(directory, name, commitment):
    """In order, and without what came twice."""
    lines = dict.fromkeys((directory / f"{name}.jsonl").read_text().split("\n")[:-1])
    return [
        (each["signature"], each["slot"], each["err"], each["logs"])
        for each in map(json.loads, lines)
        if each["commitment"] == commitment
    ]


def test_each_library_gets_every_event_through_drops_and_a_killed_server(make_stack):
    stack = make_stack(faults=Faults(drop_rate=0.3))
    api = start_with_api(stack)
    listen(stack.cleanup, stack.directory, api, stack.program)
    stack.until(lambda: stack.chain.advance() or len(stack.status()["consumers"]) == 6)
    assert not any(WRITE in command_line(pid) for pid in stack.pids())

    def all_have(count):
        stack.chain.advance()
        each = (heard(stack.directory, name, c) for name in LIBRARIES for c in COMMITMENTS)
        return min(map(len, each)) >= count

    stack.land(40)
    stack.settle()
    stack.until(lambda: all_have(40))
    stack.land(40)
    stack.kill("api")
    stack.land(70)
    stack.land(10, err={"InstructionError": [0, {"Custom": 6001}]})
    stack.settle()
    stack.until(lambda: all_have(160))

    truth = [(tx.signature, tx.slot, tx.err, tx.logs) for tx in stack.truth()]
    assert len(truth) == 160 and any(err for _, _, err, _ in truth)
    assert stack.status()["backfilled"] > 0
    for name in LIBRARIES:
        assert heard(stack.directory, name, "finalized") == truth
        assert sorted(heard(stack.directory, name, "confirmed"), key=str) == sorted(truth, key=str)
    stack.until(lambda: not any(each["lag"] for each in stack.status()["consumers"]))
    stack.stop()
    assert WRITE not in stack.stderr() + str(stack.log()) and "Traceback" not in stack.stderr()


def test_the_typescript_backend_type_checks_and_credits_each_deposit_once(stack):
    require_npm_packages(EXAMPLES / "backend")
    home = stack.directory / "backend"
    made = shutil.ignore_patterns("node_modules", "dist", "reeflog.d.ts", "ledger.json")
    shutil.copytree(EXAMPLES / "backend", home, ignore=made)
    (home / "node_modules").symlink_to(EXAMPLES / "backend/node_modules")
    api = start_with_api(stack, accounts=True)
    env = {**os.environ, "REEFLOG_URL": api.url, "REEFLOG_API_TOKEN": WRITE}
    options = {"cwd": home, "env": env | {"npm_config_update_notifier": "false"}}
    for script in ("types", "build"):
        subprocess.run(["npm", "run", script], check=True, **options)

    ann, bank, ledger = address("ann"), Bank(stack.chain), home / "ledger.json"
    usd = bank.create_mint("usd")
    command = ["node", "dist/backend.js", ann, "cust-42"]
    backend = spawn(stack.cleanup, command, **options)
    stack.until(lambda: stack.status()["watched_wallets"])
    stack.settle()

    def credited():
        stack.chain.advance()
        deposits = json.loads(ledger.read_text())["deposits"] if ledger.exists() else {}
        return [(each["customer"], each["mint"], int(each["amount"])) for each in deposits.values()]

    def deposit(*amounts, mint=None):
        for amount in amounts:
            stack.chain.submit(bank.deposit(ann, amount, mint))
            stack.chain.advance()
        stack.settle()

    deposit(5, 900, mint=usd)
    stack.until(lambda: len(credited()) == 2)
    backend.kill()
    backend.wait()
    # With its cursor lost, it is given every deposit again.
    ledger.write_text(json.dumps({"deposits": json.loads(ledger.read_text())["deposits"]}))
    spawn(stack.cleanup, command, **options)
    deposit(7_000_000)
    stack.until(lambda: len(credited()) >= 3)
    wanted = [(usd.address, 5), (usd.address, 900), (None, 7_000_000)]
    assert credited() == [("cust-42", *each) for each in wanted]
    stack.until(
        lambda: stack.status()["consumers"] == [{"kind": "api", "name": "backend", "lag": 0}]
    )


def test_schemathesis_finds_nothing(shelf):
    signature = Traffic().make(RAYDIUM).signature
    shelf.hear(whole(signature, 99))
    stir(shelf)
    with serving(shelf.path) as api:
        api.ok("PUT", "/v1/consumers/shop", {"cursor": api.get("/v1/events")["next"]})
        config = ["--config-file", HERE / "schemathesis.toml"]
        ran = subprocess.run(
            [sys.executable, "-m", "schemathesis.cli", *config, "run", f"{api.url}/openapi.json"],
            cwd=shelf.directory,
            env={**os.environ, "TOKEN": WRITE, "SIGNATURE": signature},
            capture_output=True,
            text=True,
        )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "Tested: 13" in ran.stdout
