"""A durable mailbox for a Solana program's transactions."""

from reeflog.errors import ReeflogError

__version__ = "1.0.0"
__all__ = ["ReeflogError"]
