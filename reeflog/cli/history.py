"""`history`: the events of one address, in chain order."""

import sys
from contextlib import nullcontext
from typing import Any

import click

from reeflog.base.moments import Moment
from reeflog.cli.flags import ADDRESS, COUNT, pass_reader, since_option, until_option
from reeflog.cli.output import INCOMPLETE, note
from reeflog.cli.tail import escaped, filter_options, view_of, write_out
from reeflog.delivery import lookups
from reeflog.delivery.cursor import MemoryCursor
from reeflog.delivery.feed import Batch, Feed
from reeflog.journal.proof import periods
from reeflog.journal.proof.coverage import Span
from reeflog.journal.reader import PAGE_ROWS_MAX, Reader, Row


@click.command()
@click.argument("address", type=ADDRESS)
@pass_reader
@since_option
@until_option
@click.option("--after", type=COUNT, metavar="SEQ", help="Go on behind this event.")
@click.option("--limit", type=COUNT, help="Rows at most.  [default: all]")
@click.option("--settled", is_flag=True, help="Only settled events.")
@click.option("--no-logs", is_flag=True, help="Leave out the logs, and do not wait for them.")
@click.option("--with-accounts", is_flag=True, help="Wait for each event's envelope.")
@click.option("--transfers", is_flag=True, help="Add `entries`, `transfers` and `memos`.")
@filter_options
def history(
    reader: Reader,
    address: str,
    since: Moment | None,
    until: Moment | None,
    after: int | None,
    limit: int | None,
    settled: bool,
    **wants: Any,
) -> None:
    """Print an address's events as JSON lines, a wallet's token accounts included.

    It holds, and exits 3, at the first event whose content is still owed.
    """
    view = view_of(reader.db, **wants)
    wanted = lookups.history_range(reader.db, address, since, until, settled)
    cursor, count, hold = MemoryCursor(after or 0), 0, None

    def room() -> int:
        return PAGE_ROWS_MAX if limit is None else limit - count

    def read(reader: Reader, after: int | None) -> Batch[Row, int]:
        return lookups.history(reader, wanted, view, after, room())

    for batch in Feed(lambda: nullcontext(reader), read, cursor, False, lambda: room() <= 0):
        write_out(escaped(b"".join(row.json + b"\n" for row in batch)))
        for skip in batch.skipped:
            note(str(skip))
        count, hold = count + len(batch.rows), batch.hold

    for each in periods.shortfalls(reader.db, Span(wanted.first_slot, wanted.last_slot), address):
        if (since or each.first_slot > 0) and (until or each.last_slot is not None):
            note(f"events may be missing: {each}")
    if hold:
        note(str(hold))
        sys.exit(INCOMPLETE)
    if count and room() <= 0:
        note(f"there may be more rows; go on with --after {cursor.position}")
