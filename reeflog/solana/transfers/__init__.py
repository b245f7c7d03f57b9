"""From an envelope to money: what changed, how it moved, and what was written beside it.

Everything here is a pure function of the envelope. None means that the envelope cannot tell.
"""

from reeflog.solana.transfers.instructions import memos
from reeflog.solana.transfers.ledger import Balance, Entry, Watched, balances, entries
from reeflog.solana.transfers.moves import Transfer
from reeflog.solana.transfers.replay import transfers

__all__ = ["Balance", "Entry", "Transfer", "Watched", "balances", "entries", "memos", "transfers"]
