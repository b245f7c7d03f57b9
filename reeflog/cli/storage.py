"""`prune`, `backup` and `restore`."""

from contextlib import closing

import click

from reeflog.base.clock import Clock
from reeflog.base.errors import Refused
from reeflog.cli.flags import db_option, whole
from reeflog.cli.output import conclude, report
from reeflog.journal import retention
from reeflog.journal.backup import backup as take_backup
from reeflog.journal.database import open_to_read
from reeflog.journal.restore import open_source
from reeflog.journal.restore import restore as restore_from
from reeflog.pipeline.prune.report import prune as prune_to


@click.command()
@db_option
@click.option("--retain-days", type=whole(0, 36_500), help="Remove events seen longer ago.")
@click.option("--retain-megabytes", type=whole(1, 2**40), help="Remove events until the rest fit.")
def prune(
    db: str, program: str | None, retain_days: int | None, retain_megabytes: int | None
) -> None:
    """Remove the oldest events, also while the daemon runs.

    It stops, and exits 3, at the first that is unsettled or owed to a webhook target or a relay.
    It does not wait for cursor files.
    """
    if retain_days is None and retain_megabytes is None:
        raise Refused("prune: no limit was given; give --retain-days, --retain-megabytes or both")
    limit = retention.limit_of(retain_days, retain_megabytes, Clock().wall_ms())
    with closing(open_to_read(db)) as journal:
        journal.require_watched(program, "prune")
        done = prune_to(journal, limit)
    conclude(done, done["held_by"] and f"the limit is not met: {done['held_by']}")


@click.command()
@db_option
@click.option("--to", required=True, metavar="FILE", help="Where the backup goes.")
@click.option("--force", is_flag=True, help="Replace an earlier backup of that name.")
def backup(db: str, program: str | None, to: str, force: bool) -> None:
    """Copy the journal into one checked file, also while the daemon runs."""
    with closing(open_to_read(db, any_format=True)) as journal:
        journal.require_watched(program, "backup")
        report(take_backup(journal, to, Clock().wall_ms(), force=force))


@click.command()
@db_option
@click.option("--from", "source", required=True, metavar="FILE", help="A backup or a replica.")
@click.option("--force", is_flag=True, help="Replace the journal that is there.")
def restore(db: str, program: str | None, source: str, force: bool) -> None:
    """Make a journal from a backup. Stop the daemon first.

    Cursors stay valid. The next start recovers what the backup lacks, under new ids.
    """
    with closing(open_source(source)) as copy:
        copy.require_watched(program, "restore")
        report(restore_from(copy, db, Clock().wall_ms(), force=force))
