"""A simulated Solana node."""
