"""`serve`."""

import importlib
from typing import Any

import click

from reeflog.base.settings import DEFAULT_API_LISTEN, load_settings, require_api
from reeflog.cli.flags import settings_options


@click.command()
@settings_options
@click.option(
    "--listen", "api_listen", metavar="HOST:PORT", help=f"[default: {DEFAULT_API_LISTEN}]"
)
@click.option("--tls-certificate", "api_tls_certificate", metavar="FILE", help="In PEM.")
@click.option("--tls-key", "api_tls_key", metavar="FILE", help="In PEM, with no passphrase.")
@click.option("--idl", "api_idls", metavar="FILE", multiple=True, help="One that clients may name.")
@click.option("--no-token", "api_no_token", is_flag=True, help="Let anyone on loopback in.")
def serve(api_idls: tuple[str, ...], **flags: Any) -> None:
    """Serve the journal over HTTP, and as Solana's logsSubscribe, until signalled.

    Tokens come from the settings, or from REEFLOG_API_TOKEN for one that may read and write.
    """
    settings = load_settings(api_idls=api_idls or None, **flags)
    require_api()
    importlib.import_module("reeflog.services.api").run(settings)
