"""`reeflog simnet`: a simulated node on loopback."""

import json
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import BinaryIO

import click
import msgspec

from reeflog.base.errors import Refused
from reeflog.base.settings import require_extra
from reeflog.base.text import quote
from reeflog.cli.flags import ADDRESS, COUNT, SECONDS, whole
from reeflog.cli.output import note
from reeflog.simnet import PROGRAM, Chain, Faults, Node, Replay, Server, Ticker, Traffic, Tx
from reeflog.simnet.replay import load_recorded

CHAOS_FORKS_PER_SLOT = 0.005
CHAOS_PHANTOMS_PER_SLOT = 0.02

_HOUR_MS = 3_600_000


@click.command(context_settings={"show_default": True})
@click.option(
    "--port", type=whole(0, 65534), default=8899, help="The socket takes the next; 0 is any two."
)
@click.option("--grpc-port", type=whole(0, 65535), help="Serve Yellowstone gRPC too; 0 is any.")
@click.option("--program", type=ADDRESS, help="The program.  [default: a made-up one]")
@click.option("--replay", metavar="FILE", help="Play recorded getTransaction results.")
@click.option("--cycle", is_flag=True, help="Repeat the recording under fresh signatures.")
@click.option("--rate", type=whole(0, 100_000), default=10, help="Transactions a second.")
@click.option("--slot-ms", type=whole(1, 10_000), default=200, help="The length of a slot.")
@click.option(
    "--finality-lag", type=whole(0, 10_000), default=32, help="Slots from confirmed to finalized."
)
@click.option("--seed", type=COUNT, default=0, help="Decides the transactions and the faults.")
@click.option("--drop", type=whole(0, 100), metavar="PERCENT", help="Notifications to lose.")
@click.option("--latency-ms", type=whole(0, _HOUR_MS), help="Delay each HTTP reply.")
@click.option("--chaos", is_flag=True, help="Add forks, phantoms, losses, lag and errors.")
@click.option("--seconds", type=SECONDS, help="Stop after this long.  [default: never]")
@click.option("--truth", metavar="FILE", help="On exit, write the finalized transactions here.")
def simnet(
    port: int,
    grpc_port: int | None,
    program: str | None,
    replay: str | None,
    cycle: bool,
    rate: int,
    slot_ms: int,
    finality_lag: int,
    seed: int,
    drop: int | None,
    latency_ms: int | None,
    chaos: bool,
    seconds: int | None,
    truth: str | None,
) -> None:
    """Run a simulated Solana node on 127.0.0.1, to test against.

    The first line of output is a JSON object with its program and its URLs.
    """
    if cycle and replay is None:
        raise Refused("--cycle has nothing to repeat; add --replay FILE")
    traffic: Traffic | Replay
    if replay is None:
        program = program or PROGRAM
        traffic = Traffic(seed, [program])
    else:
        traffic = _replay(replay, program, cycle)

    chain = Chain(seed, finality_lag)
    ticker = Ticker(chain, traffic, slot_ms / 1000, rate * slot_ms / 1000)
    faults = Faults()
    if chaos:
        faults = Faults.chaos()
        ticker.fork_rate, ticker.phantom_rate = CHAOS_FORKS_PER_SLOT, CHAOS_PHANTOMS_PER_SLOT
    if drop is not None:
        faults.drop_rate = drop / 100
    if latency_ms is not None:
        faults.latency_s = latency_ms / 1000

    with ExitStack() as stack:
        server = stack.enter_context(Server(Node(chain, faults, seed), port, port and port + 1))
        where = {"program": program, "rpc": server.rpc_url, "ws": server.ws_url}
        if grpc_port is not None:
            where["grpc"] = _serve_grpc(stack, server.node, grpc_port)
        # Opened before the run, so that a bad path does not cost the run's result.
        truth_file = None if truth is None else stack.enter_context(_create(truth, replay))
        signals = _catch_signals()
        # One line on a terminal too, which `report` would indent.
        print(json.dumps(where, separators=(",", ":")), flush=True)
        with ticker, suppress(Empty):
            signals.get(timeout=seconds)
        finalized = chain.truth()
        if truth_file:
            _write_truth(truth_file, finalized)
    note(f"simulated {len(finalized)} finalized transactions, through slot {chain.finalized_slot}")


def _serve_grpc(stack: ExitStack, node: Node, port: int) -> str:
    require_extra("--grpc-port", "grpc", "grpc")
    from reeflog.simnet.geyser import Geyser

    return stack.enter_context(Geyser(node, port)).url


def _replay(path: str, program: str | None, cycle: bool) -> Replay:
    replay = Replay(load_recorded(path), program, cycle)
    if len(replay) == 0:
        wanted = f" that mentions {program}" if program else ""
        raise Refused(f"--replay {quote(path)} has no transaction{wanted}; give another file")
    return replay


def _catch_signals() -> SimpleQueue[int]:
    caught: SimpleQueue[int] = SimpleQueue()  # Unlike an Event, safe to touch in a handler.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: caught.put(number))
    return caught


def _create(path: str, recording: str | None) -> BinaryIO:
    try:
        if recording and Path(path).exists() and Path(path).samefile(recording):
            raise Refused(f"--truth {quote(path)} is the recording; give another file")
        return Path(path).open("wb")
    except OSError as error:
        raise _unwritable(path, error) from None


def _write_truth(file: BinaryIO, txs: list[Tx]) -> None:
    rows = ({"err": tx.err, "signature": tx.signature, "slot": tx.slot} for tx in txs)
    try:
        with file:
            file.writelines(msgspec.json.encode(row) + b"\n" for row in rows)
    except OSError as error:
        raise _unwritable(file.name, error) from None


def _unwritable(path: str, error: OSError) -> Refused:
    return Refused(f"--truth {quote(path)} cannot be written: {error.strerror}; give another file")
