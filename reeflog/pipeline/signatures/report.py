"""Asking a node about a signature that the journal lacks."""

from reeflog.base.settings import MAINNET_RPC, Settings
from reeflog.messages.signatures import Locate, Located
from reeflog.messages.wire import Outcome
from reeflog.pipeline.asking import ask
from reeflog.pipeline.once import Once
from reeflog.solana.rpc import Rpc


def locate(settings: Settings, signature: str, public_too: bool = False) -> Located | None:
    """None if there is no node to ask: a signature is not told to the public one by default."""
    with Once(settings, "show", writes=False) as once:
        if not public_too and all(
            each.endpoint.rpc == MAINNET_RPC for each in once.endpoints.nodes
        ):
            return None
        return ask(once, Locate(signature), {Locate: _fetch}, Located)


def _fetch(task: Locate, rpc: Rpc) -> Outcome:
    found = rpc.transaction(task.signature, "confirmed")
    if found is None:
        return Outcome(Located(rpc.endpoint.name))
    meta = found.meta
    balances = (*(meta.pre_token_balances or ()), *(meta.post_token_balances or ())) if meta else ()
    owners = tuple(each.owner for each in balances if each.owner)
    return Outcome(Located(rpc.endpoint.name, found.slot, tuple(found.keys), owners))
