"""The reorg check: trying suspects, and watching for a rolled-back ledger."""
