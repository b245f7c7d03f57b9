"""`reconcile`: whether the journal's transactions add up to the chain's balances."""

import sys
from collections import Counter
from functools import partial
from typing import Any

import click
import msgspec

from reeflog.base.errors import Refused
from reeflog.base.settings import load_settings
from reeflog.cli.flags import ADDRESS, COUNT, SECONDS, rpc_options
from reeflog.cli.output import INCOMPLETE, note
from reeflog.journal.proof.breaks import SLOTS_READ_MAX
from reeflog.messages.balances import AcceptBreaks, ReadBreaks
from reeflog.pipeline.balances.report import Reconciler, Remedy
from reeflog.pipeline.balances.verdicts import TROUBLED
from reeflog.pipeline.once import Once
from reeflog.solana.failures import RpcError

FIXES_SHOWN = 10


@click.command()
@click.argument("address", type=ADDRESS, required=False)
@rpc_options
@click.option("--mend", is_flag=True, help="Have the daemon read the blocks of each difference.")
@click.option(
    "--max-slots",
    type=COUNT,
    help=f"With --mend: the longest span to read whole.  [default: {SLOTS_READ_MAX}]",
)
@click.option("--accept", is_flag=True, help="Answer for the address's differences yourself.")
@click.option(
    "--wait", type=SECONDS, default=120, show_default=True, help="Seconds to wait for the daemon."
)
def reconcile(
    address: str | None, mend: bool, max_slots: int | None, accept: bool, wait: int, **flags: Any
) -> None:
    """Check each watched balance against its events and against a node.

    It prints a JSON line for each account, and exits 3 if one differs or cannot be checked.
    """
    remedy = _remedy(address, mend, max_slots, accept)
    statuses: Counter[str] = Counter()
    fixes: list[str] = []
    with Once(load_settings(**flags), "reconcile", writes=False) as once:
        try:
            for row in Reconciler(once, wait).run(address, remedy):
                sys.stdout.buffer.write(msgspec.json.encode(row, order="sorted") + b"\n")
                statuses[row.status] += 1
                if row.status in TROUBLED and len(fixes) < FIXES_SHOWN:
                    fixes.append(f"{row.status}: {row.account} ({row.mint or 'SOL'}); {row.fix}")
        except RpcError as error:
            fixes.append(f"not every account was checked: {error}")
    sys.stdout.buffer.flush()
    counts = "".join(f", {status} {count:,}" for status, count in sorted(statuses.items()))
    note(f"accounts {statuses.total():,}{counts}")
    for fix in fixes:
        note(f"INCOMPLETE: {fix}")
    if fixes:
        sys.exit(INCOMPLETE)


def _remedy(address: str | None, mend: bool, max_slots: int | None, accept: bool) -> Remedy | None:
    if accept and (mend or address is None):
        raise Refused("reconcile: --accept is for one address, without --mend; name the address")
    if max_slots is not None and not mend:
        raise Refused("reconcile: --max-slots limits --mend; give both, or neither")
    if mend:
        return partial(ReadBreaks, slots_max=SLOTS_READ_MAX if max_slots is None else max_slots)
    return AcceptBreaks if accept else None
