"""What Solana nodes say and how to ask them. Knows nothing of the journal."""
