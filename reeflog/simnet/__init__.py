"""A simulated Solana node: a chain that knows its own truth, served with faults from a seed.

It shares no parsing with the rest of reeflog, so that one mistake cannot hide another.
"""

from reeflog.simnet.bank import Bank
from reeflog.simnet.chain import Chain
from reeflog.simnet.faults import Faults
from reeflog.simnet.keys import PROGRAM, address
from reeflog.simnet.node import Node, Response
from reeflog.simnet.replay import Replay, load_recorded
from reeflog.simnet.server import Server
from reeflog.simnet.ticker import Ticker
from reeflog.simnet.tokens import WRAPPED_SOL, Mint
from reeflog.simnet.traffic import Traffic
from reeflog.simnet.tx import Tx

__all__ = [
    "PROGRAM",
    "WRAPPED_SOL",
    "Bank",
    "Chain",
    "Faults",
    "Mint",
    "Node",
    "Replay",
    "Response",
    "Server",
    "Ticker",
    "Traffic",
    "Tx",
    "address",
    "load_recorded",
]
