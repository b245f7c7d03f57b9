"""`health`."""

import sys

import click

from reeflog.base.clock import Clock
from reeflog.base.errors import Refused
from reeflog.base.settings import SECONDS_MAX
from reeflog.cli.flags import COUNT, pass_reader, whole
from reeflog.cli.output import INCOMPLETE, note, report
from reeflog.journal import debts
from reeflog.journal.database import Database
from reeflog.journal.reader import Reader
from reeflog.messages.commands import Note
from reeflog.ops import health as judging
from reeflog.ops.facts import gather


@click.command()
@pass_reader
@click.option(
    "--patience",
    type=whole(1, SECONDS_MAX),
    default=judging.PATIENCE_S,
    show_default=True,
    help="Seconds that a fault may last before it counts; twice that for the slow ones.",
)
@click.option(
    "--accept-through",
    type=COUNT,
    metavar="SEQ",
    help="Record that unavailable payloads up to this seq are no longer a cause.",
)
@click.option(
    "--accept-rollbacks",
    type=COUNT,
    metavar="REORG_ID",
    help="Record that rollbacks up to this retraction have been reconciled.",
)
def health(
    reader: Reader,
    patience: int,
    accept_through: int | None,
    accept_rollbacks: int | None,
) -> None:
    """Exit 0 if all is well, or 3 with each cause and what to do about it."""
    if accept_through is not None:
        _accept(reader.db, accept_through)
    if accept_rollbacks is not None:
        _accept_rollbacks(reader.db, accept_rollbacks)
    facts = gather(reader.db, Clock().wall_ms())
    causes = judging.judge(facts, patience)
    report(judging.report(facts, causes))
    for cause in causes:
        note(f"UNHEALTHY: {cause.what}. To mend: {cause.fix}")
    if causes:
        sys.exit(INCOMPLETE)


def _accept(journal: Database, seq: int) -> None:
    """Only what is known can be accepted, so that no later loss is hidden in advance."""
    if seq > (newest := journal.counter("seq")):
        raise Refused(f"--accept-through {seq} is past the newest event; give {newest} or less")
    owed = next((first for first, _ in debts.first_owed(journal)), None)
    if owed is not None and owed <= seq:
        raise Refused(
            f"--accept-through {seq}: the payload of seq {owed} is still owed; run "
            f"`reeflog hydrate` first, or give {owed - 1} or less"
        )
    _commit(journal, Note("accepted_through_seq", seq))


def _accept_rollbacks(journal: Database, reorg_id: int) -> None:
    if reorg_id > (newest := journal.counter("reorg_id")):
        raise Refused(
            f"--accept-rollbacks {reorg_id} is past the newest retraction; give {newest} or less"
        )
    _commit(journal, Note("accepted_reorg_id", reorg_id))


def _commit(journal: Database, accepted: Note) -> None:
    from reeflog.runtime.client import commit_to  # ZeroMQ, which a plain check need not load.

    commit_to(journal.path, accepted)
