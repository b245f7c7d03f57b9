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
from reeflog.cli.parsing import SectionedGroup

# The sections of `--help`, each with its commands and their modules. A module is imported when its
# command is run, so `tail` never pays for requests or ZeroMQ.
SECTIONS = {
    "Run a journal": {
        "watch": "watch",
        "init": "journal",
        "address": "addresses",
        "start": "daemon",
        "service": "daemon",
    },
    "Read it": {
        "tail": "tail",
        "show": "show",
        "history": "history",
        "export": "export",
        "idl": "idl",
    },
    "Deliver it elsewhere": {
        "webhook": "webhook",
        "serve": "serve",
        "sink": "sink",
        "relay": "relay",
    },
    "Monitor it": {"status": "journal", "health": "health", "top": "top", "log": "log"},
    "Check it against the chain, and fill it in": {
        "verify": "repairs",
        "reconcile": "reconcile",
        "reorg": "reorg",
        "repair": "repairs",
        "hydrate": "repairs",
        "seal": "repairs",
        "backfill": "backfill",
        "mend": "mend",
    },
    "Manage its storage": {"prune": "storage", "backup": "storage", "restore": "storage"},
    "Try it with no network": {"demo": "demo", "simnet": "simnet"},
}


@click.group(cls=SectionedGroup, sections=SECTIONS)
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
