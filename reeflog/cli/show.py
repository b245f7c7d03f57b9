"""`show`: all that the journal knows of one signature."""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from reeflog.base.settings import load_settings
from reeflog.base.text import escape
from reeflog.cli.flags import rpc_options
from reeflog.cli.output import report
from reeflog.delivery import lookups
from reeflog.delivery.lookups import Shown
from reeflog.journal.reader import Reader
from reeflog.messages.signatures import Located

Line = tuple[str, str]


@click.command()
@click.argument("signature")
@rpc_options
def show(signature: str, **flags: Any) -> None:
    """Say what became of a transaction, or why the journal lacks it.

    A node is asked only in that case, and never the public one by default.
    """
    settings = load_settings(**flags)

    def locate(signature: str) -> Located | None:
        from reeflog.pipeline.signatures import report  # Most never pay for this import.

        return report.locate(settings, signature, public_too=flags["rpc"] is not None)

    with Reader(settings.db) as reader:
        reader.db.require_watched(settings.program, "show")
        shown = lookups.show(reader, signature.strip(), locate)
    if sys.stdout.isatty():
        print(readable(shown))
    else:
        report(shown)


def readable(shown: Shown) -> str:
    return "\n".join(f"{name:<11}{escape(text)}" for name, text in _lines(shown))


def _lines(shown: Shown) -> Iterator[Line]:
    yield "signature", shown.signature
    if shown.event is None:
        yield "not found", shown.detail or ""
        return
    yield from _event(shown.event)
    for each in shown.retractions:
        yield "retracted", f"seq {each.seq} in slot {each.slot}: {each.reason}; {each.detail}"
    yield from _money(shown)
    for fate in shown.webhooks:
        what = "its retraction " if fate.kind == "reorg" else ""
        when = f" at {_time(fate.at / 1000)}" if fate.at else ""
        why = f" ({fate.detail})" if fate.detail else ""
        yield "webhook", f"{fate.target}: {what}{fate.state.replace('_', ' ')}{when}{why}"


def _event(event: dict[str, Any]) -> Iterator[Line]:
    state = event["seal"]
    if event["position"] and state != "reverted":
        state = f"settled{' late' if event['late'] else ''} at position {event['position']}"
    yield "event", f"seq {event['seq']}, {state}"
    yield "outcome", f"failed: {event['err']}" if event["err"] else "succeeded"
    time = event["block_time"]
    yield "slot", f"{event['slot']}, at {_time(time)}" if time else str(event["slot"])
    yield "first seen", f"{_time(event['first_seen'] / 1000)}, by {event['source']}"
    for address in event["addresses"]:
        yield "address", address


def _money(shown: Shown) -> Iterator[Line]:
    if shown.entries is None:
        yield "entries", "not known without its envelope; `reeflog hydrate --accounts` fetches it"
    for entry in shown.entries or ():
        label = f" ({entry.label})" if entry.label else ""
        amount = _amount(entry.delta, entry.decimals, entry.mint, sign="+")
        yield "entry", f"{entry.address}{label}: {amount}"
    for each in shown.transfers or ():
        sides = (
            f" {word} {side}" for word, side in (("from", each.from_), ("to", each.to)) if side
        )
        yield each.kind, _amount(each.amount, each.decimals, each.mint) + "".join(sides)
        if each.withheld != "0":
            yield "withheld", _amount(each.withheld, each.decimals, each.mint)
    for memo in shown.memos or ():
        yield "memo", memo


def _amount(units: str | None, decimals: int | None, mint: str | None, sign: str = "") -> str:
    if units is None or decimals is None:
        return f"{units or 'unknown'} base units of {mint or 'SOL'}"
    whole, part = divmod(abs(int(units)), 10**decimals)
    digits = f"{whole}.{part:0{decimals}}".rstrip("0").rstrip(".")
    return f"{'-' if int(units) < 0 else sign}{digits} {mint or 'SOL'}"


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
