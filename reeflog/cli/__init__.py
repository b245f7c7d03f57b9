"""The `reeflog` command. Only here do errors become exit codes."""

import io
import os
import sys

import click

from reeflog import __version__
from reeflog.base.errors import ReeflogError, Refused
from reeflog.base.text import quote
from reeflog.base.urls import mask
from reeflog.cli.output import note
from reeflog.cli.parsing import Group

# A command's module is imported when it is run, so `tail` never pays for requests or ZeroMQ.
MODULE_OF = {
    "init": "journal",
    "status": "journal",
    "address": "addresses",
    "start": "daemon",
    "service": "daemon",
    "watch": "watch",
    "tail": "tail",
    "show": "show",
    "history": "history",
    "export": "export",
    "reconcile": "reconcile",
    "reorg": "reorg",
    "seal": "repairs",
    "verify": "repairs",
    "repair": "repairs",
    "hydrate": "repairs",
    "backfill": "backfill",
    "mend": "mend",
    "webhook": "webhook",
    "idl": "idl",
    "log": "log",
    "health": "health",
    "top": "top",
    "prune": "storage",
    "backup": "storage",
    "restore": "storage",
    "relay": "relay",
    "serve": "serve",
    "sink": "sink",
    "demo": "demo",
    "simnet": "simnet",
}


@click.group(cls=Group, module_of=MODULE_OF)
@click.version_option(__version__, message="reeflog %(version)s")
def reeflog() -> None:
    """A durable mailbox for a Solana program's transactions.

    Exit codes: 0 done; 1 refused; 2 the journal could not be written; 3 incomplete or held;
    64 no such command.
    """


def main() -> None:
    sys.stderr = sys.stderr or io.StringIO()  # With none, `print` would put notes among the data.
    try:
        if sys.stdout is None:
            raise Refused("stdout is closed; to discard it, redirect it to /dev/null")
        sys.exit(reeflog.main(prog_name="reeflog", standalone_mode=False))
    except ReeflogError as error:
        note(f"error: {error}")
        sys.exit(error.exit_code)
    except click.ClickException as error:
        note(f"error: {error.format_message()}")
        sys.exit(1)
    except click.Abort:
        sys.exit(130)
    except UnicodeEncodeError as error:  # A path or a flag with bytes of another encoding.
        note(f"error: {quote(mask(error.object))} is not text in this locale; write it in UTF-8")
        sys.exit(1)
    except OSError as error:
        note(f"error: {error}")
        # If it was stdout that failed, flushing it on the way out would fail or block again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(1)
