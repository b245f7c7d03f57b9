"""Finding the token accounts of wallets, and of plain addresses that should be wallets."""
